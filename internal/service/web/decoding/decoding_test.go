package decoding

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/zarr"
)

func decode(t *testing.T, typeName, attributes string, stored any) (Value, *Decoder) {
	t.Helper()
	cell, err := binary.Append(nil, le, stored)
	require.NoError(t, err)
	parsed, err := zarr.Attributes(zarr.V2Attributes, []byte("{"+attributes+"}"))
	require.NoError(t, err)
	decoder, err := New(zarr.DataType{Name: typeName, Size: len(cell)}, parsed, nil)
	require.NoError(t, err)
	return decoder.Decode(cell), decoder
}

func TestCellsAreSpelledAsTheyAreMeant(t *testing.T) {
	for _, c := range []struct {
		typeName, attributes string
		stored               any
		expected             string
	}{
		{"float64", ``, 2459123.75, "2459123.75"},
		{"float32", `"units": "K"`, float32(0.1), "0.1 K"},
		{"float32", `"units": "1"`, float32(1e-7), "1e-07"},
		{"float64", ``, math.Inf(-1), "-inf"},
		{"uint64", ``, uint64(math.MaxUint64), "18446744073709551615"},
		{"int64", ``, int64(math.MinInt64), "-9223372036854775808"},
		{"complex64", ``, complex64(-1), "-1+0j"},
		{"complex128", ``, complex(0.5, -2), "0.5-2j"},
		{"bool", ``, true, "True"},
		{"U3", ``, []rune("é<\x00"), `"é<"`},
		{"S3", ``, []byte("a\xff\x00"), `"a\xff"`},

		{"int16", `"scale_factor": 0.01, "add_offset": 273.15`, int16(1234), "285.49"},
		{"int16", `"scale_factor": [0.01], "add_offset": 273.15`, int16(-27315), "0"},
		{"int16", `"scale_factor": NaN, "add_offset": "much"`, int16(7), "7"},
		{"int16", `"scale_factor": 2, "_FillValue": -9999.0`, int16(-9999), "missing (stored as -9999)"},
		{"int8", `"_Unsigned": "true", "_FillValue": -1`, int8(-1), "missing (stored as 255)"},
		{"float32", `"missing_value": [0, 1e20]`, float32(1e20), "missing (stored as 1e+20)"},
		{"float32", `"_FillValue": "AAAAAICHw8A="`, float32(-9999), "missing (stored as -9999)"},
		{"int64", `"_FillValue": 9223372036854775807`, int64(math.MaxInt64 - 1), "9223372036854775806"},

		{"int32", `"units": "days since 1582-10-04"`, int32(1), "1582-10-15"},
		{"int32", `"units": "hours since 2000-1-1T00:00:00+05:30"`, int32(6), "2000-01-01 00:30:00"},
		{"float64", `"units": "days since -4713-01-01 12:00", "calendar": "standard"`, 2459123.75, "2020-10-01 06:00:00"},
		{"float64", `"units": "days since 2000-01-01"`, 1.0 / 24, "2000-01-01 01:00:00"},
		{"int64", `"units": "nanoseconds since 1970-01-01"`, int64(1<<62 + 1), "2116-02-20 23:53:38.427387905"},
		{"int64", `"units": "days since 2000-01-01"`, int64(math.MinInt64), "NaT"},
		{"int32", `"units": "months since 2000-02-30", "calendar": "360_day"`, int32(12), "2001-02-30"},
		{"int32", `"units": "months since 2000-01-01"`, int32(12), "12 months since 2000-01-01"},
		{"int32", `"units": "days since 2000-01-01", "calendar": "lunar"`, int32(1), "1 days since 2000-01-01"},
		{"float64", `"units": "days since 2000-01-01"`, 9.97e36, "9.97e+36 (too far for a date)"},
		{"datetime64[M]", ``, int64(-1), "1969-12"},
		{"datetime64[10ms]", ``, int64(-1), "1969-12-31 23:59:59.99"},
		{"timedelta64[15m]", ``, int64(2), "30 m"},
	} {
		value, decoder := decode(t, c.typeName, c.attributes, c.stored)
		assert.Equal(t, c.expected, strings.TrimSpace(value.Text+" "+decoder.Units), "%s %s", c.typeName, c.attributes)
	}
	_, err := New(zarr.DataType{Name: `[["x", "int32"]]`, Size: 4}, nil, nil)
	assert.ErrorIs(t, err, fault.Unsupported)
}

func TestNeighbouringIntegersDifferOnAScale(t *testing.T) {
	for _, n := range []int64{math.MinInt64, -1, fineBits, 1 << 62, math.MaxInt64 - 1} {
		low, _ := decode(t, "int64", ``, n)
		high, _ := decode(t, "int64", ``, n+1)
		assert.Equal(t, 0.5, high.Above(low), n)
	}
}

func TestEveryFloat16ReadsBack(t *testing.T) {
	for bits := range 1 << 16 {
		if value := readFloat(le.AppendUint16(nil, uint16(bits))); !value.Blank {
			parsed, err := strconv.ParseFloat(value.Text, 64)
			require.NoError(t, err)
			require.Equal(t, value.coarse, narrow(parsed, 2))
		}
	}
}

func TestDatesAgreeWithTheStandardLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		seconds := random.Int64N(1<<39) - 1<<38
		value, _ := decode(t, "datetime64[s]", ``, seconds)
		require.Equal(t, strings.TrimSuffix(time.Unix(seconds, 0).UTC().Format(time.DateTime), " 00:00:00"), value.Text)
	}
}

func TestEachCalendarFindsTheDateOfADay(t *testing.T) {
	for name, c := range calendars {
		for _, first := range []int64{-1 << 55, -800, gregorianDay(1582, 1, 1), 1 << 55} {
			for number := first; number < first+1600; number++ {
				year, month, day := c.date(number)
				require.True(t, day >= 1 && day <= 31 && c.day(year, month, day) == number, fmt.Sprint(name, number))
			}
		}
	}
}
