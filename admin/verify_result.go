package admin

// Verification is what the broker holds of the events that history calls published.
type Verification struct {
	// Checked is the sum of the five counts that follow.
	Checked int `json:"checked"`
	Present int `json:"present"`
	// Expired events lie before their partition's first offset.
	Expired int `json:"expired"`
	// Compacted events have left a gap in a compacted topic.
	Compacted int `json:"compacted"`
	Missing   int `json:"missing"`
	// Unplaced events have no partition and offset in history to look at.
	Unplaced int `json:"unplaced"`
	// MissingEvents are the first 1,000 of the missing.
	MissingEvents []MissingEvent `json:"missing_events"`
}

// MissingEvent is an event that should be on the broker and is not.
type MissingEvent struct {
	ID        string `json:"id"`
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Reason    string `json:"reason"`
}
