package app

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
)

type writeOnly int

func (writeOnly) MarshalText() ([]byte, error) { return nil, nil }

func TestOnlyStateThatSurvivesJSONIsAccepted(t *testing.T) {
	type lent struct{ ID string }
	type Base struct{ ID string }
	type Loop struct{ *Loop }
	type sound struct {
		lent
		At      time.Time
		Key     uuid.UUID
		Raw     json.RawMessage
		Parts   map[string][]*sound
		scratch func() `json:"-"`
	}
	require.NoError(t, checkStateType(reflect.TypeOf(sound{scratch: func() {}})))

	for want, state := range map[string]reflect.Type{
		"embeds its own type":      reflect.TypeFor[Loop](),
		"use a struct":             reflect.TypeFor[*lent](),
		".Items.n is not exported": reflect.TypeFor[struct{ Items map[string][]struct{ n int } }](),
		".lent is not exported":    reflect.TypeFor[struct{ *lent }](),
		".Err is of type error":    reflect.TypeFor[struct{ Err error }](),
		"only one of encoding":     reflect.TypeFor[struct{ N writeOnly }](),
		"embeds time.Time": reflect.TypeFor[struct {
			time.Time
			Paid bool
		}](),
		".Base.ID and": reflect.TypeFor[struct {
			*Base
			ID string
		}](),
		"have one name": reflect.TypeFor[struct {
			lent
			ID string
		}](),
	} {
		require.ErrorContains(t, checkStateType(state), want)
	}
}

type olderState struct {
	Paid  bool   `json:"paid"`
	Note  string `json:"note,omitempty"`
	Order struct{ ID string }
	Left  map[string]int
	Lines []struct{ N int } `json:",omitempty"`
}

func TestAnOlderVersionKeepsTheFieldsThatItDoesNotKnow(t *testing.T) {
	var state olderState
	encode, err := decodeState([]byte(`{"PAID":false,"note":"x","Order":{"ID":"1","Tax":12345678901234567890},"Left":{"a":1,"b":2},"Gift":[1]}`), &state)
	require.NoError(t, err)
	state.Paid, state.Note, state.Order.ID = true, "", "2"
	delete(state.Left, "a")

	encoded, err := encode()

	require.NoError(t, err)
	require.Equal(t, `{"Gift":[1],"Left":{"b":2},"Order":{"ID":"2","Tax":12345678901234567890},"paid":true}`, string(encoded))
}

func TestAnOlderVersionKeepsUnknownFieldsInListsAndInWhatItLeavesOut(t *testing.T) {
	type line struct{ N int }
	type order struct {
		Lines []line `json:",omitempty"`
		Gift  line   `json:",omitzero"`
	}
	const stored = `{"Lines":[{"N":1,"Tax":1},{"N":2,"Tax":2},{"N":1,"Tax":3}],"Gift":{"Tax":4}}`
	for want, change := range map[string]func(*order){
		stored: func(*order) {},
		`{"Lines":[{"N":1,"Tax":1},{"N":2,"Tax":2},{"N":1,"Tax":3},{"N":5}],"Gift":{"Tax":4}}`: func(o *order) { o.Lines = append(o.Lines, line{5}) },
		`{"Lines":[{"N":2,"Tax":2},{"N":1,"Tax":3}],"Gift":{"Tax":4}}`:                         func(o *order) { o.Lines = o.Lines[1:] },
		`{"Lines":[{"N":1,"Tax":1},{"N":1,"Tax":3},{"N":2,"Tax":2}],"Gift":{"Tax":4}}`:         func(o *order) { o.Lines = []line{{1}, {1}, {2}} },
		`{"Lines":[{"N":7,"Tax":1},{"N":2,"Tax":2},{"N":1,"Tax":3}],"Gift":{"Tax":4}}`:         func(o *order) { o.Lines[0].N = 7 },
		`{"Gift":{"N":6,"Tax":4}}`: func(o *order) { o.Lines, o.Gift.N = nil, 6 },
	} {
		var state order
		encode, err := decodeState([]byte(stored), &state)
		require.NoError(t, err)
		change(&state)
		encoded, err := encode()
		require.NoError(t, err)
		require.JSONEq(t, want, string(encoded))
	}
}

// Whatever was stored, the next step reads what this one has set.
func FuzzStoredSagaState(f *testing.F) {
	for _, seed := range []string{`{}`, `null`, `{"paid":true,"Paid":false}`, `{"Left":{"a":1,"A":2},"order":{"x":null}}`, `{"Left":null,"note":""}`, `{"leſt":1}`, `{"Lines":[{"n":1,"x":1},null,{"N":1}]}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, stored []byte) {
		var state, again olderState
		encode, err := decodeState(stored, &state)
		if err != nil || len(stored) > maxStateBytes/8 {
			return
		}
		state.Paid, state.Note, state.Order.ID = !state.Paid, "", "new"
		delete(state.Left, "a")
		state.Lines = append(state.Lines[len(state.Lines)/2:], struct{ N int }{7})
		encoded, err := encode()
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(encoded, &again))
		require.Equal(t, state, again)
	})
}
