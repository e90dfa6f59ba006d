package simulation

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"time"

	pool "github.com/libp2p/go-buffer-pool"
	"google.golang.org/protobuf/proto"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/engine"
	"github.com/zarrjournal/zarrjournal/internal/owner"
	"github.com/zarrjournal/zarrjournal/journal"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/vfs/simfs"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/merge"
	"github.com/zarrjournal/zarrjournal/zarr"
)

var ctx = context.Background()

// running is an owner without a server.
type running struct {
	*engine.Engine
	claim *owner.Claimed
	store storage.Store
}

func start(p place) (*running, error) {
	disk := p.disk
	store, err := p.open()
	if err != nil {
		return nil, err
	}
	ctx, opened := storage.ShareReads(ctx)
	defer opened()
	claim, err := engine.Take(ctx, store, owner.Options{FS: disk, LogDir: p.logDir(), Force: true, Lease: time.Hour})
	if err != nil {
		return nil, err
	}
	c, err := engine.Open(ctx, store, claim, engine.Options{Journal: journal.Options{FS: disk, SegmentSize: 5000, EagerEncoding: true, PooledData: true}})
	if err != nil {
		claim.Abandon()
		return nil, err
	}
	return &running{c, claim, store}, nil
}

// kill ends an owner as kill -9 would: the disk keeps even what was not synced.
func (r *running) kill() {
	r.claim.Abandon()
	r.Journal().Stop(simfs.ErrKilled)
	_ = r.Close()
}

func (r *running) send(frames []*api.WriteRequest, resentSince []byte) (response *api.WriteResponse, _ error) {
	stream := r.Stream()
	defer stream.Close()
	for _, frame := range frames {
		frame = proto.CloneOf(frame) // as a connection would
		frame.ResentSince, frame.Data = resentSince, append(pool.Get(len(frame.Data))[:0], frame.Data...)
		pending, err := stream.Add(ctx, frame)
		clear(frame.Data) // Unless the journal has kept it for a whole chunk, it serves the next message.
		pool.Put(frame.Data)
		if err != nil {
			return nil, err
		}
		if !frame.More {
			return pending.Wait()
		}
	}
	return nil, errors.New("no last frame")
}

func (r *running) live(job uint64) (picture, error) {
	view, err := r.Journal().JobView(ctx, job)
	if err != nil {
		return picture{}, err
	}
	defer view.Close()
	return draw(&view.View)
}

func (r *running) pinned(number uint64) (picture, error) {
	version, err := r.History().Load(ctx, number)
	if err != nil {
		return picture{}, err
	}
	view, err := merge.Pin(ctx, version)
	if err != nil {
		return picture{}, err
	}
	return draw(view)
}

func valuesOf(block *zarr.Block) (values []int32) {
	for index := range zarr.Cells(block.Shape) {
		values = append(values, int32(binary.LittleEndian.Uint32(block.Item(index))))
	}
	return values
}

func draw(view *merge.View) (picture, error) {
	p := picture{Arrays: map[string]arrayPicture{}, Blobs: map[string]string{}}
	for _, path := range drawnPaths {
		described, err := view.Describe(path)
		if errors.Is(err, fault.NotFound) {
			continue
		} else if err != nil {
			return p, err
		}
		ref, shape := &api.ArrayRef{Path: path}, append([]int64{}, described.Shape...)
		cells := zarr.NewBlock(shape, 4)
		if err := view.ReadInto(ctx, ref, selectionOf(zarr.Whole(shape)), cells); err != nil {
			return p, err
		}
		boxes, err := view.Missing(ctx, ref)
		if err != nil {
			return p, err
		}
		drawn := arrayPicture{Shape: shape, Values: valuesOf(cells)}
		drawn.Missing = append(drawn.Missing, make([]bool, len(drawn.Values))...)
		for _, box := range boxes {
			for _, coords := range pointsOf(box) {
				if box.Check(shape) != nil || drawn.Missing[zarr.Ravel(coords, shape)] {
					return p, fmt.Errorf("the missing boxes %v overlap, or leave shape %v", boxes, shape)
				}
				drawn.Missing[zarr.Ravel(coords, shape)] = true
			}
		}
		p.Arrays[path] = drawn
	}
	for _, key := range allBlobKeys {
		value, err := view.Open(ctx, key)
		if value != nil {
			var contents bytes.Buffer
			_, err = value.WriteTo(&contents)
			p.Blobs[key], err = contents.String(), errors.Join(err, value.Close())
		}
		if err != nil {
			return p, err
		}
	}
	return p, nil
}

func plainFiles(store storage.Store) (map[string][]byte, error) {
	files := map[string][]byte{}
	for info, err := range store.Plain().List(ctx, "") {
		if err == nil {
			files[info.Key], err = store.Plain().ReadAll(ctx, info.Key)
		}
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}

// plain reads the plain view as any Zarr reader would, and fails on a file that belongs to nothing.
func (r *running) plain() (picture, error) {
	p := picture{Arrays: map[string]arrayPicture{}, Blobs: map[string]string{}}
	files, err := plainFiles(r.store)
	if err != nil {
		return p, err
	}
	take := func(key string) ([]byte, bool) {
		data, ok := files[key]
		delete(files, key)
		return data, ok
	}
	for _, key := range allBlobKeys {
		if data, ok := take(key); ok {
			p.Blobs[key] = string(data)
		}
	}
	for _, key := range groupKeys {
		take(key)
	}
	for _, path := range drawnPaths {
		take(path + "/" + zarr.V2Attributes)
		for _, name := range catalog.ArrayDocuments {
			if document, ok := take(path + "/" + name); ok {
				array, err := catalog.NewDocument(path+"/"+name, document, 0).Array()
				if err == nil {
					p.Arrays[path], err = decodeArray(array, take)
				}
				if err != nil {
					return p, err
				}
			}
		}
	}
	for key := range files {
		return p, fmt.Errorf("%s: %w in the plain view", key, fs.ErrExist)
	}
	return p, nil
}

func decodeArray(array *catalog.Array, take func(string) ([]byte, bool)) (arrayPicture, error) {
	cells, chunks := zarr.NewBlock(array.Shape, 4), map[string]*zarr.Chunk{}
	for coords, tile := range zarr.Whole(array.Shape).Tiles(array.Units) {
		chunk, index := array.Locate(coords)
		form := array.Form(chunk)
		unit := zarr.NewBlock(form.Unit, 4)
		key := array.ChunkKey(chunk)
		if data, ok := take(key); ok {
			chunks[key] = form.Open(bytes.NewReader(data), int64(len(data)))
		}
		if err := cmp.Or(chunks[key], form.Open(nil, 0)).ReadUnit(index, unit); err != nil {
			return arrayPicture{}, err
		}
		zarr.Copy(cells, tile.At, unit, tile.Minus(array.Units.Corner(coords)))
	}
	return arrayPicture{Shape: append([]int64{}, array.Shape...), Values: valuesOf(cells)}, nil
}
