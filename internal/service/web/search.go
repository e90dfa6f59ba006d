package web

import (
	"regexp"
	"strings"
)

// search finds texts that hold each of some words, in any order and any case. In a word, * is any text and ? any character.
type search []*regexp.Regexp

func newSearch(words string) (s search) {
	const maxWords, maxWord = 16, 1000
	wildcards := strings.NewReplacer(`\\`, `\\`, `\*`, ".*", `\?`, ".")
	for word := range strings.FieldsSeq(words) {
		if len(s) < maxWords {
			word = strings.ToValidUTF8(word[:min(len(word), maxWord)], "")
			s = append(s, regexp.MustCompile("(?is)"+wildcards.Replace(regexp.QuoteMeta(word))))
		}
	}
	return s
}

func (s search) matches(text string) bool {
	for _, word := range s {
		if !word.MatchString(text) {
			return false
		}
	}
	return true
}
