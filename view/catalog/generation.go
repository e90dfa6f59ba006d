package catalog

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// A shift gives an array another generation, so that a handle from before can name no position. Such a handle
// may still append or upsert along the shifted axis. So the new generation says what it has in common with the old:
//
//	29 random bits | the axis, in 6 bits | the family, in 29 bits
//
// The family is the low bits of the first generation, and changes only when another axis is shifted. Frozen.
const (
	familyBits = 29
	familyMask = 1<<familyBits - 1
	axisMask   = (zarr.MaxDimensions - 1) << familyBits
)

func sameFamily(a, b uint64) bool { return (a^b)&familyMask == 0 }

func shiftedAxis(generation uint64) uint32 { return uint32(generation & axisMask >> familyBits) }

// familyAfter returns the family that a shifted array gets when another axis is shifted.
func familyAfter(generation uint64, axis uint32) uint64 {
	digest := sha256.Sum256(fmt.Appendln(nil, generation, axis))
	return binary.LittleEndian.Uint64(digest[:])&familyMask | 1
}

// beganFamily reports whether a generation was the array's last before it was shifted along its present axis.
func (a *Array) beganFamily(generation uint64) bool {
	return sameFamily(familyAfter(generation, shiftedAxis(a.Generation)), a.Generation)
}

// Identity returns the generation that the array had before any shift.
func (a *Array) Identity() uint64 { return cmp.Or(a.FirstGeneration, a.Generation) }

// shiftedGeneration returns the same for the same shift by the same step, so that a handle that was
// opened in a job lasts through its commit, unless other writers have made that another shift.
func (a *Array) shiftedGeneration(random uint64, axis uint32, splices []zarr.Splice) uint64 {
	digest := sha256.Sum256(fmt.Appendln(nil, random, a.Generation, a.Shape, axis, splices))
	generation := binary.LittleEndian.Uint64(digest[:])&^axisMask | uint64(axis)<<familyBits | 1
	if a.FirstGeneration != 0 && shiftedAxis(a.Generation) != axis {
		return generation&^familyMask | familyAfter(a.Generation, axis)
	}
	return generation&^familyMask | a.Generation&familyMask
}

// wasShiftedSince reports whether shifts are all that has changed the array's generation since a handle had one.
func (a *Array) wasShiftedSince(generation uint64) bool {
	return a != nil && a.FirstGeneration != 0 && generation != a.Generation &&
		(generation == a.FirstGeneration || sameFamily(generation, a.Generation) || a.beganFamily(generation))
}

func (a *Array) shiftedError() error {
	return fault.Because(fault.Shifted, fault.Details{"array": a.Path},
		fault.Stale.Errorf("a drop or an insertion has shifted the positions of %v since this handle was opened", a))
}

// acrossShifts returns a handle as it would be if it were opened now, provided that its array has only been
// shifted since, along an axis. Otherwise it returns the handle as it is.
func (e *Editor) acrossShifts(ref *api.ArrayRef, axis uint32) *api.ArrayRef {
	array, generation := e.shiftedSince(ref)
	if array == nil || shiftedAxis(array.Generation) != axis {
		return ref
	}
	isKin := sameFamily(generation, array.Generation) && (generation == array.FirstGeneration || shiftedAxis(generation) == axis)
	if !isKin && !array.beganFamily(generation) {
		return ref
	}
	return &api.ArrayRef{Path: array.Path, Generation: array.Generation}
}

// Identify is [Editor.Resolve] that takes no notice of shifts.
func (e *Editor) Identify(ref *api.ArrayRef) (*Array, error) {
	if array, _ := e.shiftedSince(ref); array != nil {
		return array, nil
	}
	return e.Resolve(ref)
}

// shiftedSince returns a handle's array if that has been shifted since, and the generation that the handle stands for.
func (e *Editor) shiftedSince(ref *api.ArrayRef) (*Array, uint64) {
	generation := cmp.Or(e.aliases[ref.GetGeneration()], ref.GetGeneration())
	if array, _ := e.current.ArrayAt(ref.GetPath()); generation != 0 && array.wasShiftedSince(generation) {
		return array, generation
	}
	return nil, 0
}

// onAxis is onArray for an op that names no position on one axis.
func (e *Editor) onAxis(ref **api.ArrayRef, axis uint32, do func(*Array) error) (*Array, error) {
	if present := e.acrossShifts(*ref, axis); present != *ref {
		ref = &present
	}
	return e.onArray(ref, do)
}
