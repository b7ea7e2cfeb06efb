package text_test

import (
	"os/exec"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/internal/text"
)

func TestPrintableSpellsOutWhatATerminalWouldActOn(t *testing.T) {
	require.Equal(t, `\x1b[2J\r\n\t\u009b\u202e\xff it's "größer" 注文`, text.Printable("\x1b[2J\r\n\t\u009b\u202e\xff it's \"größer\" 注文"))
	require.Equal(t, "a\\r\nb", text.PrintableLines("a\r\nb"))
}

func TestAShellReadsAShellWordBackAsItWas(t *testing.T) {
	for _, word := range []string{"order-1", "", "a b", `it's "$HOME" * \ ; echo no`} {
		output, err := exec.Command("sh", "-c", "printf '[%s]' "+text.ShellWord(word)).Output()
		require.NoError(t, err)
		require.Equal(t, "["+word+"]", string(output))
	}
}

func FuzzPrintableLeavesATerminalNothingToActOn(f *testing.F) {
	f.Add("\x1b[2J\u202e\xff\ufffd'")
	f.Fuzz(func(t *testing.T, s string) {
		shown := text.Printable(s)
		require.True(t, utf8.ValidString(shown))
		for _, r := range shown {
			require.True(t, unicode.IsGraphic(r), "%q", r)
		}
		require.Equal(t, shown, text.Printable(shown))
	})
}
