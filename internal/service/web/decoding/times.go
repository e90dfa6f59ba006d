package decoding

import (
	"cmp"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

// notATime is the count that NumPy and xarray store for NaT.
const notATime = "-9223372036854775808"

const secondsInDay = 86400

// secondsIn has the units of time under CF's names, without a plural's s.
var secondsIn = map[string]string{
	"week": "604800", "day": "86400", "d": "86400", "hour": "3600", "hr": "3600", "h": "3600", "minute": "60", "min": "60",
	"second": "1", "sec": "1", "": "1", "millisecond": "1e-3", "millisec": "1e-3", "msec": "1e-3", "m": "1e-3",
	"microsecond": "1e-6", "microsec": "1e-6", "u": "1e-6", "nanosecond": "1e-9", "n": "1e-9",
}

// secondsInNumPy has the units of datetime64 whose length is fixed.
var secondsInNumPy = map[string]string{
	"W": "604800", "D": "86400", "h": "3600", "m": "60", "s": "1",
	"ms": "1e-3", "us": "1e-6", "ns": "1e-9", "ps": "1e-12", "fs": "1e-15", "as": "1e-18",
}

var timeUnits = regexp.MustCompile(`(?i)^\s*(\w+)\s+since\s+([+-]?\d{1,9})(?:-(\d\d?)(?:-(\d\d?))?)?` +
	`(?:[T ]\s*(\d\d?)(?::(\d\d?)(?::(\d\d?(?:\.\d{0,18})?))?)?)?\s*(?:Z|UTC|GMT|([+-])(\d\d?)(?::?(\d\d))?)?\s*$`)

// clock turns counts into dates.
type clock struct {
	calendar
	// unit and origin are in seconds, the origin since the calendar's day 0.
	unit, origin *big.Rat
	// decimals is how many digits of a second a date may have.
	decimals int
}

func exact(number string) *big.Rat {
	r, _ := new(big.Rat).SetString(number) // callers pass only numbers
	return r
}

// parseClock reads units such as "days since 1850-01-01", and returns nil for any others.
func parseClock(units, calendarName string) *clock {
	match := timeUnits.FindStringSubmatch(units)
	if match == nil {
		return nil
	}
	field := func(i int, otherwise string) int64 {
		n, _ := strconv.ParseInt(cmp.Or(match[i], otherwise), 10, 64) // the pattern has checked it
		return n
	}
	calendarName = strings.ToLower(calendarName)
	name := strings.TrimSuffix(strings.ToLower(match[1]), "s")
	unit, calendar := secondsIn[name], calendars[calendarName]
	if name == "month" && calendarName == "360_day" { // in other calendars, months differ in length
		unit = strconv.Itoa(30 * secondsInDay)
	}
	year, month, day := field(2, ""), field(3, "1"), field(4, "1")
	if unit == "" || calendar.day == nil || month < 1 || month > 12 {
		return nil
	}
	if year < 0 && calendar.skipsYearZero {
		year++
	}
	zone := 60*field(9, "0") + field(10, "0")
	if match[8] == "-" {
		zone = -zone
	}
	origin := big.NewRat(calendar.day(year, month, day)*secondsInDay+3600*field(5, "0")+60*(field(6, "0")-zone), 1)
	c := &clock{calendar: calendar, unit: exact(unit), origin: origin.Add(origin, exact(cmp.Or(match[7], "0"))), decimals: 6}
	if unit == "1e-9" { // finer digits of any other unit are a float's rounding
		c.decimals = 9
	}
	return c
}

// date spells a count, as a date alone if that is at midnight.
func (c *clock) date(count string) string {
	const maxDayBits = 56
	seconds := exact(count)
	seconds.Mul(seconds, c.unit).Add(seconds, c.origin)
	ticks, _ := new(big.Int).SetString(strings.Replace(seconds.FloatString(c.decimals), ".", "", 1), 10)
	whole, fraction := new(big.Int).DivMod(ticks, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(c.decimals)), nil), new(big.Int))
	days, rest := new(big.Int).DivMod(whole, big.NewInt(secondsInDay), new(big.Int))
	if days.BitLen() > maxDayBits {
		return count + " (too far for a date)"
	}
	year, month, day := c.calendar.date(days.Int64())
	if year <= 0 && c.skipsYearZero {
		year--
	}
	text := fmt.Sprintf("%.4d-%02d-%02d", year, month, day)
	if second := rest.Int64(); second > 0 || fraction.Sign() > 0 {
		text += fmt.Sprintf(" %02d:%02d:%02d", second/3600, second/60%60, second%60)
	}
	if fraction.Sign() > 0 {
		text += strings.TrimRight(fmt.Sprintf(".%0*d", c.decimals, fraction), "0")
	}
	return text
}

// decodeNumPyTimes decodes datetime64 or timedelta64 with a unit such as "10ms".
func (d *Decoder) decodeNumPyTimes(dates bool, unit string) {
	name := strings.TrimLeft(unit, "0123456789")
	multiple := exact(cmp.Or(strings.TrimSuffix(unit, name), "1"))
	spell := func(count *big.Rat) string { return count.RatString() }
	switch d.Units = ""; {
	case !dates || name == "":
		d.Units = name
	case name == "Y":
		spell = func(years *big.Rat) string { return fmt.Sprintf("%.4d", years.Add(years, big.NewRat(1970, 1)).Num()) }
	case name == "M":
		spell = func(months *big.Rat) string {
			year, month := new(big.Int).DivMod(months.Add(months, big.NewRat(1970*12, 1)).Num(), big.NewInt(12), new(big.Int))
			return fmt.Sprintf("%.4d-%02d", year, month.Int64()+1)
		}
	default:
		c := &clock{proleptic, exact(secondsInNumPy[name]), big.NewRat(gregorianDay(1970, 1, 1)*secondsInDay, 1), 18}
		spell = func(count *big.Rat) string { return c.date(count.RatString()) }
	}
	d.Decode = func(cell []byte) Value {
		v := readSigned(cell)
		if v.Text == notATime {
			return Value{Text: "NaT", Blank: true}
		}
		count := exact(v.Text)
		v.Text = spell(count.Mul(count, multiple))
		return v
	}
}
