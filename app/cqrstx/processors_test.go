package cqrstx_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/ThreeDotsLabs/watermill/components/cqrs"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/app/cqrstx"
	"github.com/tailrace-go/tailrace/config"
)

// stockMessage is what a bus that knows nothing of Tailrace sends.
func stockMessage(t *testing.T, value any) *message.Message {
	msg, err := cqrs.JSONMarshaler{}.Marshal(value)
	require.NoError(t, err)
	return msg
}

func TestEachHandlerAppliesARepeatedEventOnce(t *testing.T) {
	h := newHotel(t)
	config := eventsFrom("rooms", cqrs.JSONMarshaler{})
	config.OnHandle = func(p cqrs.EventProcessorOnHandleParams) error {
		ctx := p.Message.Context()
		return errors.Join(note(ctx, p.Handler.HandlerName()+" "+cqrs.OriginalMessageFromCtx(ctx).UUID), p.Handler.Handle(ctx, p.Event))
	}
	h.process(config, cqrs.NewEventHandler("*hotel.Cleaning", noteBooked), cqrs.NewEventHandler("billing", noteBooked))
	msg := stockMessage(t, RoomBooked{"12"})
	msg.UUID = "m"
	h.DeliverMessage("rooms", "12", msg)
	h.DeliverMessage("rooms", "12", msg)
	require.Contains(t, []string{"*hotel.Cleaning m, booked 12, billing m, booked 12", "billing m, booked 12, *hotel.Cleaning m, booked 12"}, effects(t, h.DB))
}

func TestFailedEventRollsBackHoldsItsKeyAndIsReplayed(t *testing.T) {
	h := newHotel(t)
	processor, err := cqrstx.NewEventGroupProcessor(h.App, cqrs.EventGroupProcessorConfig{
		Marshaler:              cqrs.JSONMarshaler{},
		GenerateSubscribeTopic: func(cqrs.EventGroupProcessorGenerateSubscribeTopicParams) (string, error) { return "rooms", nil },
	})
	require.NoError(t, err)
	mail, err := cqrstx.NewEventBus(h.App, eventsTo("mail", cqrs.JSONMarshaler{}))
	require.NoError(t, err)
	var fixed atomic.Bool
	require.NoError(t, processor.AddHandlersGroup("rooms",
		cqrs.NewGroupEventHandler(noteBooked),
		cqrs.NewGroupEventHandler(func(ctx context.Context, e *RoomBooked) error {
			if err := mail.Publish(ctx, e); err != nil || e.Room != "13" || fixed.Load() {
				return err
			}
			return errors.New("no such room")
		}),
		cqrs.NewGroupEventHandler(func(ctx context.Context, e *RoomFreed) error { return note(ctx, "freed "+e.Room) })))

	h.publish(RoomBooked{"13"}, RoomFreed{"13"}, RoomBooked{"12"})
	require.Equal(t, "booked 12", effects(t, h.DB))
	require.Len(t, h.Messages("mail"), 1)
	dead := h.DeadLetters()
	require.Len(t, dead, 1)
	require.Equal(t, []any{"13", 5, "no such room"}, []any{dead[0].Key, dead[0].Attempts, dead[0].Error})

	fixed.Store(true)
	h.Replay()
	require.Equal(t, "booked 12, booked 13, freed 13", effects(t, h.DB))
	sent := h.Messages("mail")
	require.Len(t, sent, 2)
	require.Equal(t, dead[0].MessageID, sent[1].Metadata["causation_id"])
}

func TestUnknownOrUnreadableEventIsADeadLetterAtOnce(t *testing.T) {
	h := newHotel(t)
	h.process(eventsFrom("rooms", cqrs.JSONMarshaler{}), cqrs.NewEventHandler("cleaning", noteBooked))
	unreadable := stockMessage(t, RoomBooked{})
	unreadable.Payload = []byte(`{"Room": 4111111111}`)
	h.DeliverMessage("rooms", "1", stockMessage(t, RoomFreed{"1"}))
	h.DeliverMessage("rooms", "2", unreadable)
	dead := h.DeadLetters()
	require.Len(t, dead, 2)
	require.Contains(t, dead[0].Error, `no handler takes the name "cqrstx_test.RoomFreed": add one, or set AckOnUnknownEvent`)
	require.Contains(t, dead[1].Error, "the payload does not decode as cqrstx_test.RoomBooked")
	require.NotContains(t, dead[1].Error, "4111")
	require.Equal(t, []int{1, 1}, []int{dead[0].Attempts, dead[1].Attempts})
}

func TestCommandCommitsWithItsEventsOrNotAtAll(t *testing.T) {
	for name, acksErrors := range map[string]bool{"retried": false, "with AckCommandHandlingErrors": true} {
		t.Run(name, func(t *testing.T) {
			h := newHotel(t)
			commands, err := cqrstx.NewCommandBus(h.App, cqrs.CommandBusConfig{
				Marshaler:            cqrs.JSONMarshaler{},
				GeneratePublishTopic: func(cqrs.CommandBusGeneratePublishTopicParams) (string, error) { return "commands", nil },
			}, byRoom)
			require.NoError(t, err)
			processor, err := cqrstx.NewCommandProcessor(h.App, cqrs.CommandProcessorConfig{
				Marshaler: cqrs.JSONMarshaler{}, AckCommandHandlingErrors: acksErrors,
				GenerateSubscribeTopic: func(cqrs.CommandProcessorGenerateSubscribeTopicParams) (string, error) { return "commands", nil },
			}, cqrstx.ForAll(app.Retry(config.Retry{MaxAttempts: 2})))
			require.NoError(t, err)
			book := func(ctx context.Context, c *BookRoom) error {
				if err := h.bus.Publish(ctx, RoomBooked{c.Room + " for " + c.Guest}); err != nil || c.Guest != "eve" {
					return err
				}
				return errors.New("barred")
			}
			require.NoError(t, processor.AddHandlers(cqrs.NewCommandHandler("book", book)))
			require.ErrorAs(t, processor.AddHandlers(cqrs.NewCommandHandler("again", book)), new(cqrs.DuplicateCommandHandlerError))
			h.process(eventsFrom("rooms", cqrs.JSONMarshaler{}), cqrs.NewEventHandler("cleaning", noteBooked))

			require.NoError(t, cqrstx.InTx(t.Context(), h.App, func(ctx context.Context) error {
				return errors.Join(commands.Send(ctx, RoomFreed{"12"}), commands.Send(ctx, BookRoom{"12", "ada"}),
					commands.Send(ctx, BookRoom{"12", "eve"}), commands.Send(ctx, BookRoom{"12", "bob"}))
			}))
			h.RunUntilQuiet()
			dead, attempts, applied := h.DeadLetters(), 2, "booked 12 for ada"
			if acksErrors {
				attempts, applied = 1, applied+", booked 12 for bob"
			}
			require.Len(t, dead, 1)
			require.Equal(t, attempts, dead[0].Attempts)
			require.Equal(t, applied, effects(t, h.DB))
		})
	}
}
