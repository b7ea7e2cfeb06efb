package admin

// hinted is an error with advice that only somebody at a command line can follow.
type hinted struct {
	error
	command string
}

// withCommand returns err as it is if command is "".
func withCommand(err error, command string) error {
	if command == "" {
		return err
	}
	return hinted{err, command}
}

func (h hinted) Error() string { return h.error.Error() + ": " + h.command }
func (h hinted) Unwrap() error { return h.error }

// WithoutCommand is the text for a page or an HTTP client.
func (h hinted) WithoutCommand() string { return h.error.Error() }
