package page

import (
	"bytes"
	"fmt"
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/snapshot"
	"github.com/collwatch/collwatch/internal/testing/jobgen"
)

// measuring puts in the title whatever text is wider than its place.
const measuring = `<script>
document.querySelectorAll("details").forEach(part => part.open = true);
const cut = [];
for (const box of document.querySelectorAll("svg g")) {
  const text = box.querySelector("text").getBBox(), frame = box.querySelector("rect").getBBox();
  if (text.x < 0 || text.x + text.width > frame.width || text.y + text.height > frame.height) cut.push(box.textContent);
}
for (const part of document.querySelectorAll("html, dd, code, td, td div, summary, .labelled i, .chart, .chart span"))
  if (part.scrollWidth > part.clientWidth + 1) cut.push(part.tagName + " " + part.textContent.slice(0, 80));
document.title = "cut: " + JSON.stringify(cut) + " boxes: " + document.querySelectorAll("svg g").length;
</script>`

func TestABrowserCutsNoName(t *testing.T) {
	browser, err := exec.LookPath("chromium")
	require.NoError(t, err)
	const group, function = "EXPERT_TENSOR_AND_MODEL_PARALLEL_GROUP_WITH_CP_", "<b>load</b>"
	file := "/" + strings.Repeat("a_long_folder_name/", 12) + "train.py"
	for _, ranks := range []int{8, 4096} {
		inputs := jobgen.Stalled(ranks)
		for rank, input := range inputs {
			input.Snapshot.Timing = &snapshot.Timing{ClockMs: 60_000, SettledMs: 60_000}
			input.Snapshot.Groups[0].Waits = &snapshot.Waits{Timeline: snapshot.Timeline{bytes.Repeat([]byte{80}, 24)}}
			if rank == ranks-1 {
				clear(input.Snapshot.Groups[0].Waits.Timeline[0][12:])
				input.Snapshot.Stragglers = []snapshot.Straggler{{Rank: rank, Group: group + function}}
			}
			input.Snapshot.Inspection = &snapshot.Inspection{Stack: snapshot.Stack{{Function: function, File: file, Line: 7}}}
			for i := range input.Snapshot.Groups {
				input.Snapshot.Groups[i].Name = group + input.Snapshot.Groups[i].Name
			}
		}
		var page bytes.Buffer
		found := diagnose.Explain(inputs)
		verdict, picture := report.Verdict(found), report.Draw(found)
		require.NoError(t, Write(&page, verdict, picture, nil))
		assert.Regexp(t, fmt.Sprintf(`chart named"><span>rank %d</span>(<i style="--shade:0%%[^>]*></i>){11,12}(<i style="--shade:100%%[^>]*></i>){12}<`, ranks-1), page.String())
		assert.NotContains(t, page.String(), "…")
		assert.Contains(t, page.String(), html.EscapeString(file+":7 in "+function))

		path := filepath.Join(t.TempDir(), "page.html")
		scripted := strings.Replace(page.String(), "default-src 'none'", "script-src 'unsafe-inline'", 1) + measuring
		require.NoError(t, os.WriteFile(path, []byte(scripted), 0o600))
		for _, width := range []int{500, 1280} {
			shown, err := exec.Command(browser, "--headless", "--no-sandbox", "--disable-background-networking", "--user-data-dir="+t.TempDir(),
				fmt.Sprintf("--window-size=%d,900", width), "--dump-dom", "file://"+path).Output()
			require.NoError(t, err)
			assert.Regexp(t, `^<title>cut: \[\] boxes: [1-9]`, string(regexp.MustCompile(`<title>.*`).Find(shown)), "%d ranks, %d wide", ranks, width)
		}
	}
}
