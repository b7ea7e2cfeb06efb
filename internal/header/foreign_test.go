package header_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/internal/header"
)

func TestChosenNameGoesBeforeAClassAndOnlyAClassLosesItsPackage(t *testing.T) {
	name, value := header.ForeignType(map[string]string{"name": "Ann", "__TypeId__": "com.acme.Event", "Event-Type": "Debited", "type": ""})
	require.Equal(t, "Event-Type Debited", name+" "+value)
	name, _ = header.ForeignType(map[string]string{"type_id": "7", "content-type": "application/json"})
	require.Empty(t, name)

	require.True(t, header.NamesType("USER.CREATED", "user.created"))
	require.False(t, header.NamesType("user.created", "created"))
	require.False(t, header.NamesType("Acme.Debited, Acme.Credited", "Credited"), "what follows a comma is an assembly")
}

func FuzzForeignTypeIsFoundInAnyCaseAndNamesOnlyItsOwnClass(f *testing.F) {
	f.Add("eventType", "Credited")
	f.Add("\xff", `["a;b", ""]`)
	f.Add("", "")
	class := regexp.MustCompile(`^[A-Z][A-Za-z0-9]*$`)
	f.Fuzz(func(t *testing.T, name, value string) {
		if found, got := header.ForeignType(map[string]string{name: value}); found != "" {
			require.Contains(t, value, got)
			_, again := header.ForeignType(map[string]string{strings.ToLower(name): value})
			require.Equal(t, got, again)
		}
		if header.NamesType(name, value) {
			require.NotEmpty(t, value)
		}
		if class.MatchString(value) {
			require.True(t, header.NamesType(name+";Acme."+value+", Acme", value))
			require.False(t, header.NamesType("Acme.Un"+value, value))
		}
	})
}
