package admin

import (
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEachConditionHasItsAlertsSeverityAndExplainsOnlyLaterAndLesserOnes(t *testing.T) {
	rules, err := os.ReadFile("../deploy/prometheus/alerts.yml")
	require.NoError(t, err)
	severities := map[string]Level{}
	for _, match := range regexp.MustCompile(`(?s)- alert: (\w+).*?severity: (\w+)`).FindAllStringSubmatch(string(rules), -1) {
		severities[match[1]] = Level(match[2])
	}
	for i, c := range conditions {
		require.NotContains(t, []string{c.kind, c.safe, c.fix}, "")
		if c.alert != "" {
			require.Equal(t, severities[c.alert], c.level, c.kind)
		}
		for _, kind := range c.explains {
			effect := slices.IndexFunc(conditions, func(other condition) bool { return other.kind == kind })
			require.Greater(t, effect, i, "%s explains %s", c.kind, kind)
			require.True(t, c.level == LevelCritical || conditions[effect].level == LevelWarning, "%s would hide %s", c.kind, kind)
		}
	}
}
