package decoding

import "sort"

// calendar is one of CF's ways to count days. Years are astronomical: the one before 1 is 0.
type calendar struct {
	// day numbers a date. Only the difference between two such numbers has a meaning.
	day func(year, month, day int64) int64
	// skipsYearZero says that the year before 1 is written as -1.
	skipsYearZero bool
}

var (
	proleptic = calendar{day: gregorianDay}
	standard  = calendar{day: reformedDay, skipsYearZero: true}
	noLeap    = calendar{day: withLeapYears(func(int64) int64 { return 0 })}
	allLeap   = calendar{day: withLeapYears(func(year int64) int64 { return year })}

	calendars = map[string]calendar{
		"": standard, "standard": standard, "gregorian": standard, "proleptic_gregorian": proleptic,
		"julian": {day: julianDay, skipsYearZero: true},
		"noleap": noLeap, "365_day": noLeap, "all_leap": allLeap, "366_day": allLeap,
		"360_day": {day: func(year, month, day int64) int64 { return 360*year + 30*(month-1) + day }},
	}

	julianDay    = withLeapYears(func(year int64) int64 { return floorDiv(year, 4) })
	gregorianDay = withLeapYears(func(year int64) int64 { return floorDiv(year, 4) - floorDiv(year, 100) + floorDiv(year, 400) })

	daysBeforeMonth = [12]int64{0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334}
)

// withLeapYears numbers dates, given a count of the leap years up to and including a year.
func withLeapYears(leapYears func(year int64) int64) func(year, month, day int64) int64 {
	return func(year, month, day int64) int64 {
		day += 365*year + daysBeforeMonth[month-1]
		if month <= 2 {
			year--
		}
		return day + leapYears(year)
	}
}

// reformedDay is Julian up to 4 October 1582, and Gregorian from the next day, which was the 15th.
func reformedDay(year, month, day int64) int64 {
	if number := gregorianDay(year, month, day); number >= gregorianDay(1582, 10, 15) {
		return number
	}
	return julianDay(year, month, day) - julianDay(1582, 10, 5) + gregorianDay(1582, 10, 15)
}

// date is the inverse of c.day.
func (c calendar) date(number int64) (year, month, day int64) {
	// The year has 360 to 366 days, which bounds the search.
	low, high := min(number/360, number/366)-2, max(number/360, number/366)+2
	year = low + int64(sort.Search(int(high-low), func(i int) bool { return c.day(low+int64(i)+1, 1, 1) > number }))
	month = 1 + int64(sort.Search(11, func(i int) bool { return c.day(year, int64(i)+2, 1) > number }))
	day = number - c.day(year, month, 1) + 1
	if year == 1582 && month == 10 && day > 4 && c.day(year, month, 15) == c.day(year, month, 4)+1 {
		day += 10
	}
	return year, month, day
}

func floorDiv(a, b int64) int64 {
	if a%b < 0 {
		return a/b - 1
	}
	return a / b
}
