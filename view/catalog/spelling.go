package catalog

import (
	"cmp"
	"strings"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage"
)

// spelling is a document's key, ordered as a folder that ignores case sees it.
type spelling struct{ folded, key string }

func spellingOf(key string) spelling { return spelling{storage.FoldCase(key), key} }

func (s spelling) less(other spelling) bool {
	return cmp.Or(strings.Compare(s.folded, other.folded), strings.Compare(s.key, other.key)) < 0
}

func (c *Catalog) setDocument(document *Document) {
	old, replaced := c.documents.ReplaceOrInsert(document)
	if c.relink(old, document); !replaced && c.spellings != nil {
		c.spellings.ReplaceOrInsert(spellingOf(document.Key))
	}
}

func (c *Catalog) forgetDocument(key string) {
	old, _ := c.documents.Delete(&Document{Key: key})
	if c.relink(old, nil); c.spellings != nil {
		c.spellings.Delete(spellingOf(key))
	}
}

// checkSpelling refuses a new key that would share a file or a folder with a node of another name.
// A node that was deleted counts until that is compacted, since its files are still there.
func (c *Catalog) checkSpelling(key string) error {
	if c.spellings == nil {
		return nil
	}
	names := strings.Split(key, "/")
	for depth := 1; depth <= len(names); depth++ {
		path := strings.Join(names[:depth], "/")
		for _, start := range []string{storage.FoldCase(path), storage.FoldCase(path) + "/"} {
			var next spelling
			c.spellings.AscendGreaterOrEqual(spelling{folded: start}, func(s spelling) bool { next = s; return false })
			if !strings.HasPrefix(next.folded+"/", storage.FoldCase(path)+"/") {
				continue
			}
			if other := strings.Join(strings.Split(next.key, "/")[:depth], "/"); other != path {
				return fault.Exists.Errorf("%q and %q would be one name in this folder, which ignores case: choose another name, or delete %[2]q and compact first",
					"/"+path, "/"+other)
			}
		}
	}
	return nil
}
