package journal

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/checksum"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
)

// The inbox takes writes from those who do not go through the owner.
//
//	inbox/frames/<random>-<time>  one frame, as in a segment
//	inbox/<n>/ticket              a Spool: creating it gives its frames their place in the order. Never freed.
//	inbox/metadata/<n>            a Record with the changes to metadata of spool n, for other spoolers
//	inbox/rejected/<n>            why spool n did not fit
//	inbox/ingested                how many spools the owner has taken
const (
	framesFolder   = "inbox/frames"
	metadataFolder = "inbox/metadata"
	rejectedFolder = "inbox/rejected"
	ingestedKey    = "inbox/ingested"

	// A spool's file has the id spooledBit | number<<spoolFileBits | its place in the ticket.
	spooledBit    = 1 << 63
	spoolFileBits = 22
	maxSpoolFiles = 1 << spoolFileBits
	// orphanAge is how long a frame may wait for its ticket before it is taken for a killed task's.
	orphanAge = 7 * 24 * time.Hour
)

func isSpooled(id uint64) bool { return id&spooledBit != 0 }

func spooledID(number uint64, file int) uint64 {
	return spooledBit | number<<spoolFileBits | uint64(file)
}

func ticketKey(number uint64) string { return fmt.Sprintf("inbox/%d/ticket", number) }

func metadataKey(number uint64) string { return fmt.Sprintf("%s/%d", metadataFolder, number) }

func rejectedKey(number uint64) string { return fmt.Sprintf("%s/%d", rejectedFolder, number) }

func frameKey(file string) string { return framesFolder + "/" + file }

// newFrameFile begins with the random part, which lets an object store spread the load.
func newFrameFile() string { return fmt.Sprintf("%s-%d", rand.Text(), time.Now().Unix()) }

func isOldFrame(key string) bool {
	_, seconds, _ := strings.Cut(strings.TrimPrefix(key, framesFolder+"/"), "-")
	made, err := strconv.ParseInt(seconds, 10, 64)
	return err == nil && time.Since(time.Unix(made, 0)) > orphanAge
}

// readTicket returns nil if no spool has that number yet.
func readTicket(ctx context.Context, store storage.Store, number uint64) (*stored.Spool, error) {
	sealed, err := store.Journal().ReadAll(ctx, ticketKey(number))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	ticket := &stored.Spool{}
	if data, intact := checksum.Unseal(sealed); !intact || proto.Unmarshal(data, ticket) != nil || !isWhole(ticket) {
		return &stored.Spool{}, fault.Damaged.Errorf("%s fails its checksum", store.Journal().Name(ticketKey(number)))
	}
	return ticket, nil
}

// isWhole reports whether a ticket's writes have all its files.
func isWhole(ticket *stored.Spool) bool {
	frames := 0
	for _, count := range ticket.WriteFrames {
		frames += int(count)
	}
	return frames == len(ticket.Files) && frames <= maxSpoolFiles
}

// createTicket takes the first free number after one that is known to be taken, or zero.
func createTicket(ctx context.Context, store storage.Store, taken uint64, ticket *stored.Spool) (uint64, error) {
	data, err := proto.Marshal(ticket)
	if err != nil {
		return 0, err
	}
	for data = checksum.Seal(data); ; taken++ {
		// Numbers are taken in order, so gallop to the last.
		for step := uint64(1); step > 0; {
			switch _, err := store.Journal().Stat(ctx, ticketKey(taken+step)); {
			case err == nil:
				taken, step = taken+step, 2*step
			case errors.Is(err, fs.ErrNotExist):
				step /= 4
			default:
				return 0, err
			}
		}
		if err := store.Create(ctx, ticketKey(taken+1), data, storage.Readers); !errors.Is(err, fs.ErrExist) {
			return taken + 1, err
		}
	}
}

// Ingested returns how many spools an owner has said that it has taken.
func Ingested(ctx context.Context, store storage.Store) (uint64, error) {
	data, err := store.Journal().ReadAll(ctx, ingestedKey)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	count, _ := strconv.ParseUint(string(data), 10, 64)
	return count, err
}

func setIngested(ctx context.Context, store storage.Store, count uint64) error {
	return store.Replace(ctx, ingestedKey, strconv.AppendUint(nil, count, 10), storage.Readers)
}
