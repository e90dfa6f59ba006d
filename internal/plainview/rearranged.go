package plainview

import (
	"context"
	"slices"

	"github.com/zarrjournal/zarrjournal/view/catalog"
)

// contestRearranged adds to the contested nodes all that were moved or shifted together with one. Dropping a
// shift of only some arrays would leave their cells under the wrong labels.
func (f *Findings) contestRearranged(waiting *catalog.Catalog) {
	isContested := func(path string) bool {
		for node := range f.nodes {
			if catalog.IsBelow(catalog.Prefix(path), node) || catalog.IsBelow(catalog.Prefix(node), path) {
				return true
			}
		}
		return false
	}
	steps := map[uint64][]string{}
	for r := range waiting.Rearrangements() {
		steps[r.Seq] = append(steps[r.Seq], r.From, r.To)
	}
	for before := 0; before != len(f.nodes); {
		before = len(f.nodes)
		for seq, paths := range steps {
			if slices.ContainsFunc(paths, isContested) {
				delete(steps, seq)
				for _, path := range paths {
					f.nodes[path] = true
				}
			}
		}
	}
}

// letOldFilesDie is letOldFileDie for all keys ahead of publishing, if objects change keys. Once an old file
// had been linked to its new key, it would live on there.
func (p *publication) letOldFilesDie(ctx context.Context) error {
	if p.to.Rekeyed == 0 || !p.store.Traits().CachesNames {
		return nil
	}
	for now := range phases {
		if err := p.each(ctx, func(ch change) bool { return phaseOf(ch) == now }, p.letOldFileDie); err != nil {
			return err
		}
	}
	p.oldFilesAreDead = true
	return nil
}
