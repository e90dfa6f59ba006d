package quickzstd

const (
	sampleSize   = 1 << 10 // bytes that show how many bits a literal takes
	sequenceBits = 8       // roughly what the three codes of a sequence take
	countedLen   = 64      // of a longer match, only so much counts as evidence

	// Shares of what literals alone would take, as saved by matches.
	worthStriding  = 0.12  // below this, a wide stride may be missing matches that start inside cells
	worthSearching = 0.08  // below this, most pieces are only skimmed
	negligible     = 0.015 // below this, sequences are dropped and history is thinned
)

// effort keeps the evidence that steers the search.
type effort struct {
	saving   float32 // the share that recent pieces saved
	shortest int     // the shortest match that pays
	widest   search  // the search with the widest stride that may suit this segment

	// Totals over the frame.
	bytes, unmatched, sequences, extraBits int
}

func (e *effort) searching() bool { return e.saving >= worthSearching }

// blockSize is smaller for blocks of literals, whose codes then follow the data more closely.
func (e *effort) blockSize() int {
	if e.searching() {
		return quickBlock
	}
	return quickBlock / 2
}

// repetitive reports whether the data shrinks so much that the choice among matches decides its size.
func (e *effort) repetitive() bool {
	percent := 22
	if e.widest.strideLog == 0 {
		percent = 32 // matches vary more in length where there are no cells
	}
	bits := 8*e.unmatched + sequenceBits*e.sequences + e.extraBits
	const fewUnmatched = 8 // percent; then most positions offer many matches
	return 100*bits < percent*8*e.bytes || !e.unmatchedOver(fewUnmatched)
}

func (e *effort) unmatchedOver(percent int) bool { return 100*e.unmatched > percent*e.bytes }

func (e *encoder) startSegment(src []byte) {
	const cheapLiterals = 5.5 // bits per byte, at which minMatch literals take less than a sequence
	search := chooseSearch(src)
	e.effort.shortest = minMatch
	if search.strideLog == 1 && search.matchLen == minMatch {
		var counts histogram
		if counts.sample(src, 2*sampleSize); counts.bitsPerByte() < cheapLiterals {
			search.matchLen, e.effort.shortest = cellMatch, cellMatch
		}
	}
	e.finder.reset(len(src), search)
	e.effort.widest = e.finder.search
	e.effort.saving = 0.25 // matches need some history before they can be judged
}

// parseBlock takes src[start:] apart and returns its literals, or false if the data is repetitive.
func (e *encoder) parseBlock(src []byte, start int) (literals []byte, ok bool) {
	const enoughEvidence = 8 << 10
	f, p := &e.finder, &e.parse
	p.reset(start)
	f.moveTo(start)
	var counts histogram
	counts.sample(src[start:], sampleSize)
	literalBits := counts.bitsPerByte()
	var saved float32
	for f.at < len(src)-margin {
		at, matchedBefore, bitsBefore := f.at, p.done-p.literalLen, p.extraBits
		matches := f.find(src)
		p.addMatches(p, src, matches)
		matched, extraBits := p.done-p.literalLen-matchedBefore, p.extraBits-bitsBefore
		savedBytes := float32(matched) - float32(extraBits+sequenceBits*len(matches))/literalBits
		saved += savedBytes
		e.steer(src, savedBytes/float32(f.at-at))

		unmatched := max(f.at-at-matched, 0)
		e.effort.bytes += unmatched + min(matched, countedLen*len(matches))
		e.effort.unmatched += unmatched
		e.effort.sequences += len(matches)
		e.effort.extraBits += extraBits
		if e.effort.bytes >= enoughEvidence && e.effort.repetitive() {
			return nil, false
		}
	}
	if saved < negligible*float32(len(src)-start) {
		p.reset(start)
		return src[start:], true
	}
	return p.allLiterals(src), true
}

// steer takes in the share that the last piece saved, and sets the finder up for the next.
func (e *encoder) steer(src []byte, saving float32) {
	const (
		memory = 8 // in pieces
		// Percentages of unmatched bytes that call for a finer search, and for the finest.
		patchy, barren = 28, 70
		someHistory    = 16 << 10
		muchHistory    = 128 << 10
		// Skimming so many pieces between trials keeps them from locking onto rows.
		skimmedPieces = 10
		thinStep      = 8
	)
	f, effort := &e.finder, &e.effort
	effort.saving += (saving - effort.saving) / memory
	if effort.saving < worthStriding || effort.bytes > 2*muchHistory && effort.unmatchedOver(patchy) {
		effort.widest.narrow()
	}
	f.strideLog, f.lead = effort.widest.strideLog, effort.widest.lead
	if effort.unmatchedOver(patchy) {
		f.narrow()
	}
	f.moveTo(f.at)
	if f.strideLog > 0 && effort.bytes > someHistory {
		if effort.unmatchedOver(barren) {
			f.setMatchLen(effort.shortest)
		} else if effort.unmatchedOver(patchy) {
			f.setMatchLen(min(f.matchLen, cellMatch))
		}
	}
	if effort.searching() {
		return
	}
	step := 1
	if effort.saving < negligible && f.at > muchHistory {
		step = thinStep
	}
	f.skim(src, skimmedPieces*pieceLen<<f.strideLog, step)
}
