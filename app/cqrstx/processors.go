package cqrstx

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ThreeDotsLabs/watermill/components/cqrs"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/app"
)

var errIncomplete = errors.New("the processor's configuration needs a Marshaler and a GenerateSubscribeTopic")

// EventProcessor stands in for [cqrs.EventProcessor].
type EventProcessor struct {
	processor
	config cqrs.EventProcessorConfig
}

// NewEventProcessor returns a processor that adds its handlers to a, each with the
// options that every one of options gives for its name. The configuration's
// SubscriberConstructor and Logger are not used.
//
// An event of another name is skipped with AckOnUnknownEvent, and is a dead letter
// without it. So is one that does not unmarshal.
func NewEventProcessor(a *app.App, config cqrs.EventProcessorConfig, options ...Options) (*EventProcessor, error) {
	if config.Marshaler == nil || config.GenerateSubscribeTopic == nil {
		return nil, errIncomplete
	}
	if config.OnHandle == nil {
		config.OnHandle = func(p cqrs.EventProcessorOnHandleParams) error { return p.Handler.Handle(p.Message.Context(), p.Event) }
	}
	return &EventProcessor{processor{a, config.Marshaler, options, config.AckOnUnknownEvent}, config}, nil
}

// AddHandlers adds each handler under its HandlerName.
func (p *EventProcessor) AddHandlers(handlers ...cqrs.EventHandler) error {
	for _, h := range handlers {
		name := p.marshaler.Name(h.NewEvent())
		topic, err := p.config.GenerateSubscribeTopic(cqrs.EventProcessorGenerateSubscribeTopicParams{EventName: name, EventHandler: h})
		if err != nil {
			return fmt.Errorf("the topic of handler %s: %w", h.HandlerName(), err)
		}
		p.add(h.HandlerName(), topic, step{name, h.NewEvent, func(msg *message.Message, event any) error {
			return p.config.OnHandle(cqrs.EventProcessorOnHandleParams{Handler: h, Event: event, EventName: name, Message: msg})
		}})
	}
	return nil
}

// EventGroupProcessor stands in for [cqrs.EventGroupProcessor].
type EventGroupProcessor struct {
	processor
	config cqrs.EventGroupProcessorConfig
}

// NewEventGroupProcessor is [NewEventProcessor] for groups.
func NewEventGroupProcessor(a *app.App, config cqrs.EventGroupProcessorConfig, options ...Options) (*EventGroupProcessor, error) {
	if config.Marshaler == nil || config.GenerateSubscribeTopic == nil {
		return nil, errIncomplete
	}
	if config.OnHandle == nil {
		config.OnHandle = func(p cqrs.EventGroupProcessorOnHandleParams) error {
			return p.Handler.Handle(p.Message.Context(), p.Event)
		}
	}
	return &EventGroupProcessor{processor{a, config.Marshaler, options, config.AckOnUnknownEvent}, config}, nil
}

// AddHandlersGroup adds the group as one handler, so a key's events stay in order
// across their types. Handlers of the same event run in turn, in one transaction.
func (p *EventGroupProcessor) AddHandlersGroup(group string, handlers ...cqrs.GroupEventHandler) error {
	if len(handlers) == 0 {
		return fmt.Errorf("group %s has no handlers", group)
	}
	topic, err := p.config.GenerateSubscribeTopic(cqrs.EventGroupProcessorGenerateSubscribeTopicParams{EventGroupName: group, EventGroupHandlers: handlers})
	if err != nil {
		return fmt.Errorf("the topic of group %s: %w", group, err)
	}
	steps := make([]step, len(handlers))
	for i, h := range handlers {
		name := p.marshaler.Name(h.NewEvent())
		steps[i] = step{name, h.NewEvent, func(msg *message.Message, event any) error {
			return p.config.OnHandle(cqrs.EventGroupProcessorOnHandleParams{GroupName: group, Handler: h, Event: event, EventName: name, Message: msg})
		}}
	}
	p.add(group, topic, steps...)
	return nil
}

// CommandProcessor stands in for [cqrs.CommandProcessor].
type CommandProcessor struct {
	processor
	config cqrs.CommandProcessorConfig
	taken  []string // the names of commands
}

// NewCommandProcessor is [NewEventProcessor] for commands. One of another name is skipped.
//
// With AckCommandHandlingErrors a command that fails is rolled back, and is a dead
// letter at once. The commands behind it go on.
func NewCommandProcessor(a *app.App, config cqrs.CommandProcessorConfig, options ...Options) (*CommandProcessor, error) {
	if config.Marshaler == nil || config.GenerateSubscribeTopic == nil {
		return nil, errIncomplete
	}
	if config.OnHandle == nil {
		config.OnHandle = func(p cqrs.CommandProcessorOnHandleParams) error {
			return p.Handler.Handle(p.Message.Context(), p.Command)
		}
	}
	if config.AckCommandHandlingErrors {
		options = append([]Options{ForAll(app.Unordered())}, options...)
	}
	return &CommandProcessor{processor: processor{a, config.Marshaler, options, true}, config: config}, nil
}

// AddHandlers adds each handler under its HandlerName. A command can have only one.
func (p *CommandProcessor) AddHandlers(handlers ...cqrs.CommandHandler) error {
	for _, h := range handlers {
		name := p.marshaler.Name(h.NewCommand())
		if slices.Contains(p.taken, name) {
			return cqrs.DuplicateCommandHandlerError{CommandName: name}
		}
		p.taken = append(p.taken, name)
		topic, err := p.config.GenerateSubscribeTopic(cqrs.CommandProcessorGenerateSubscribeTopicParams{CommandName: name, CommandHandler: h})
		if err != nil {
			return fmt.Errorf("the topic of handler %s: %w", h.HandlerName(), err)
		}
		p.add(h.HandlerName(), topic, step{name, h.NewCommand, func(msg *message.Message, command any) error {
			err := p.config.OnHandle(cqrs.CommandProcessorOnHandleParams{Handler: h, Command: command, CommandName: name, Message: msg})
			if p.config.AckCommandHandlingErrors {
				return app.Permanent(err)
			}
			return err
		}})
	}
	return nil
}
