package tests_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// layers are as in docs/design.md. Each stands for the packages below its folder too.
var layers = []string{
	"fault", "proto", "internal/base", "zarr", "storage", "internal/owner", "manifest",
	"view/catalog", "view/merge", "view/internal", "internal/history", "internal/transfer",
	"journal", "internal/spool", "compactor", "internal/plainview", "internal/engine",
	"internal/service/heatmap", "internal/service/wire", "client", "internal/service/metrics", "internal/service/server", "internal/service/web",
	".", "internal/commands", "cmd", "tests/testservers", "bench", "examples", "tests",
}

func TestPackagesImportOnlyEarlierLayers(t *testing.T) {
	layerOf := func(path string) int {
		folder := strings.TrimPrefix(path+"/", modulePath+"/")
		layer := slices.IndexFunc(layers, func(layer string) bool { return strings.HasPrefix(folder, layer+"/") || folder == "" && layer == "." })
		require.NotEqual(t, -1, layer, "give %s a place in the layers", path)
		return layer
	}
	listing := succeeds(t, exec.Command("go", "list", "-tags=cloud", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "../..."))
	require.Contains(t, listing, modulePath+"/journal ")
	for line := range strings.Lines(listing) {
		paths := strings.Fields(line)
		for _, imported := range paths[1:] {
			if strings.HasPrefix(imported, modulePath) {
				assert.LessOrEqual(t, layerOf(imported), layerOf(paths[0]), "%s imports %s", paths[0], imported)
			}
		}
	}
}
