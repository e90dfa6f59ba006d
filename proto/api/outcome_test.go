package api_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
)

func TestCommonAdviceTravelsInTheMessageOnce(t *testing.T) {
	err := fault.Because(fault.LogUnknown, fault.Details{"log": "node7:/log"}, fault.Conflict.Errorf("the log is not here"))
	assert.ErrorIs(t, err, fault.Conflict)
	for range 2 {
		outcome := api.OutcomeOf(err)
		assert.Equal(t, 1, strings.Count(outcome.Message, "--abandon-log node7:/log"), outcome.Message)
		assert.EqualValues(t, fault.LogUnknown, outcome.Reason)
		err = outcome.Err()
	}
}
