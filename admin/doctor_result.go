package admin

// Severity is how much a [Finding] matters.
type Severity string

// The severities. A problem stops events now, or can lose or repeat them.
const (
	SeverityOK      Severity = "ok"
	SeveritySkipped Severity = "skipped"
	SeverityWarning Severity = "warning"
	SeverityProblem Severity = "problem"
)

// Checkup is what [Admin.Doctor] found. A check that it made has one finding or more.
type Checkup struct {
	Problems int       `json:"problems"`
	Warnings int       `json:"warnings"`
	Findings []Finding `json:"findings"`
}

// Finding is one result of a check. A warning or a problem has a fix.
type Finding struct {
	Check    string   `json:"check"`
	Severity Severity `json:"severity"`
	Message  string   `json:"message"`
	Fix      string   `json:"fix,omitempty"`
}
