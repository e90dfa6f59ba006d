package tests_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// unitSetting returns each value that the systemd unit gives to a setting.
func unitSetting(t *testing.T, name string) (values []string) {
	for line := range strings.Lines(string(must(os.ReadFile("../deploy/journald@.service"))(t))) {
		if value, ok := strings.CutPrefix(strings.TrimSpace(line), name+"="); ok {
			values = append(values, value)
		}
	}
	require.NotEmpty(t, values, name)
	return values
}

func TestSystemdRestartsAJournaldThatCrashed(t *testing.T) {
	crash := startJournald(t, newStore(t)).End(syscall.SIGQUIT)
	require.Contains(t, crash.Stderr, "goroutine")
	require.Positive(t, crash.Code)
	assert.Equal(t, []string{"on-failure"}, unitSetting(t, "Restart"))
	assert.NotContains(t, strings.Fields(unitSetting(t, "RestartPreventExitStatus")[0]), strconv.Itoa(crash.Code))
}

// systemd takes the name of an environment file for a glob, in which the backslash of an escaped hyphen is lost.
func TestSystemdFindsTheSettingsOfAStoreWithAHyphen(t *testing.T) {
	root := t.TempDir()
	settings := root + "/etc/zarrjournal/data/sea-ice.zarr.env"
	require.NoError(t, os.MkdirAll(filepath.Dir(settings), 0o755))
	require.NoError(t, os.WriteFile(settings, nil, 0o644))
	var found []string
	for _, pattern := range unitSetting(t, "EnvironmentFile") {
		pattern = strings.NewReplacer("%f", "/data/sea-ice.zarr", "%i", `data-sea\x2dice.zarr`).Replace(strings.TrimPrefix(pattern, "-"))
		found = append(found, must(filepath.Glob(root+pattern))(t)...)
	}
	assert.Equal(t, []string{settings}, found)
}
