package tests_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/tests/internal/child"
)

const modulePath = "github.com/zarrjournal/zarrjournal"

// The module takes the checkout's requirements, so it needs no network and shares the build cache.
func TestAnotherModuleImportsTheClient(t *testing.T) {
	checkout, module, store := must(filepath.Abs(".."))(t), t.TempDir(), newStore(t)
	for name, source := range map[string]string{"go.mod": "../go.mod", "go.sum": "../go.sum", "main.go": "testdata/module/main.go"} {
		require.NoError(t, os.WriteFile(filepath.Join(module, name), must(os.ReadFile(source))(t), 0o644))
	}
	for _, args := range [][]string{
		{"mod", "edit", "-module=example.com/tiles", "-require=" + modulePath + "@v0.0.0", "-replace=" + modulePath + "=" + checkout},
		{"run", ".", store},
	} {
		tool := child.Go(args...)
		tool.Dir, tool.Env = module, append(tool.Env, "GOWORK=off", "GOPROXY=off")
		succeeds(t, tool)
	}
	const script = "import sys, zarr; print(zarr.open_array(sys.argv[1], path='u')[:].ravel().tolist() == [*range(1, 145)])"
	require.Equal(t, "True\n", runPython(t, module, script, store))
}
