// Package faults_test holds the real commands to the promises in docs/promises.md, while they are killed,
// paused, starved of space, damaged, and edited behind their backs.
//
// ZJ_SEED repeats a run's random choices, though not its timing. ZJ_SOAK=1 runs the long version.
package faults_test

import (
	"errors"
	"fmt"
	"hash/fnv"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/zarrjournal/zarrjournal/tests/internal/child"
)

// workshopVariable tells a test binary that another one started it, and where the commands are.
const workshopVariable = "ZJ_TEST_WORKSHOP"

var (
	// workshop holds the commands and all temporary files. Other users may enter it.
	workshop = os.Getenv(workshopVariable)
	soak     = os.Getenv("ZJ_SOAK") == "1"
	seed     = rand.Uint64N(1e9)

	counts struct{ kills, pauses, takeovers, operations, appends, versions, damages atomic.Int64 }
)

func TestMain(m *testing.M) {
	if err := runTests(m); err != nil {
		log.Fatal(err)
	}
}

func runTests(m *testing.M) (err error) {
	if given := os.Getenv("ZJ_SEED"); given != "" {
		if seed, err = strconv.ParseUint(given, 10, 64); err != nil {
			return err
		}
	}
	if workshop != "" {
		m.Run()
		return nil
	}
	if workshop, err = os.MkdirTemp("/tmp", "zj-faults-"); err != nil {
		return err
	}
	defer os.RemoveAll(workshop)
	if workshop, err = filepath.EvalSymlinks(workshop); err != nil {
		return err
	}
	err = errors.Join(child.Build(workshop), os.Chmod(workshop, 0o777|os.ModeSticky),
		os.Setenv("TMPDIR", workshop), os.Setenv(workshopVariable, workshop), os.Setenv("ZJ_SEED", fmt.Sprint(seed)))
	if err != nil {
		return err
	}
	fmt.Printf("ZJ_SEED=%d\n", seed)
	m.Run()
	fmt.Printf("%d kills, %d pauses (%d with a takeover), %d operations linearized, %d appends, %d versions read again, %d damaged files\n",
		counts.kills.Load(), counts.pauses.Load(), counts.takeovers.Load(), counts.operations.Load(),
		counts.appends.Load(), counts.versions.Load(), counts.damages.Load())
	return nil
}

// share chooses between the short run's number and the long one's.
func share(short, long int) int {
	if soak {
		return long
	}
	return short
}

// random gives each test the same numbers, whichever others run.
func random(t *testing.T) *rand.Rand {
	name := fnv.New64()
	_, _ = name.Write([]byte(t.Name()))
	return rand.New(rand.NewPCG(seed, name.Sum64()))
}

// repeat runs a test several times in parallel, each with numbers of its own.
func repeat(t *testing.T, times int, test func(*testing.T, *rand.Rand)) {
	for i := range times {
		t.Run(strconv.Itoa(i), func(t *testing.T) {
			t.Parallel()
			test(t, random(t))
		})
	}
}
