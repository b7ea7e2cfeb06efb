package registry

import "github.com/tailrace-go/tailrace/internal/confluent"

// Option adjusts a codec.
type Option func(*confluent.Options)

// TopicRecordName keeps the schema under the subject TOPIC-NAME, for a topic with several
// types. NAME is that of the Avro record or Protobuf message, in full, or the JSON
// Schema's title. By default the subject is TOPIC-value.
func TopicRecordName() Option {
	return func(o *confluent.Options) {
		o.Subject = func(topic, name string) string {
			if name == "" {
				return ""
			}
			return topic + "-" + name
		}
	}
}

// RecordName keeps the schema under the subject NAME, whatever the topic.
func RecordName() Option {
	return func(o *confluent.Options) { o.Subject = func(_, name string) string { return name } }
}

// Subject keeps the schema under a subject of your choice.
func Subject(subject string) Option {
	return func(o *confluent.Options) { o.Subject = func(string, string) string { return subject } }
}

// Aliases are other names that writers' schemas have for the type. An Avro schema lists
// its own.
func Aliases(names ...string) Option {
	return func(o *confluent.Options) { o.Aliases = append(o.Aliases, names...) }
}

// Reference is a schema that an Avro or JSON schema refers to.
type Reference struct {
	// Name is the Avro type's full name, or the URL in $ref. Nothing is fetched from a URL.
	Name string
	// Subject is where it is registered; Name by default.
	Subject    string
	Schema     string
	References []Reference
}

// References gives the schemas that a codec's own refers to. Protobuf's imports need none.
func References(references ...Reference) Option {
	return func(o *confluent.Options) { o.References = append(o.References, sourcesOf(references)...) }
}

func sourcesOf(references []Reference) (sources []*confluent.Source) {
	for _, r := range references {
		sources = append(sources, &confluent.Source{Name: r.Name, Subject: r.Subject, Text: r.Schema, Refs: sourcesOf(r.References)})
	}
	return sources
}
