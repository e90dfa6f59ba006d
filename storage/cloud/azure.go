package cloud

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/zarrjournal/zarrjournal/storage/internal/bucket"
)

const (
	azureBlockSize = 32 << 20
	azureCopyPoll  = 200 * time.Millisecond
)

type azureBucket struct{ client *container.Client }

// once turns the client's own retries off.
func once(ctx context.Context) context.Context {
	return policy.WithRetryOptions(ctx, policy.RetryOptions{MaxRetries: -1})
}

// Quirks allows for an account with a hierarchical namespace, which has real folders.
func (b *azureBucket) Quirks() bucket.Quirks { return bucket.Quirks{} }

func (b *azureBucket) Reply(err error) (status int, code string) {
	if reply, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return reply.StatusCode, reply.ErrorCode
	}
	if errors.Is(err, errAzureFolder) {
		return http.StatusNotFound, ""
	}
	return 0, ""
}

func azureObject(key string, size int64, md5 []byte, etag *azcore.ETag, metadata map[string]*string) bucket.Object {
	version := unquoted(string(valueOf(etag)))
	return bucket.Object{Key: key, Size: size, Stamp: cmp.Or(hex.EncodeToString(md5), version), Carried: azureField(metadata, bucket.CarriedStamp), Version: version}
}

// azureField finds a field of metadata, whose name comes back in whichever case HTTP gave it.
func azureField(metadata map[string]*string, name string) string {
	for field, value := range metadata {
		if strings.EqualFold(field, name) {
			return valueOf(value)
		}
	}
	return ""
}

// isAzureFolder recognises a folder of a hierarchical namespace, which otherwise looks like an empty blob.
func isAzureFolder(metadata map[string]*string) bool {
	return azureField(metadata, "hdi_isfolder") == "true"
}

var errAzureFolder = errors.New("the key is a folder")

func azureConditions(when bucket.Condition) *blob.AccessConditions {
	return &blob.AccessConditions{ModifiedAccessConditions: &blob.ModifiedAccessConditions{
		IfMatch: (*azcore.ETag)(ifMatch(when)), IfNoneMatch: (*azcore.ETag)(ifNoneMatch(when)),
	}}
}

func (b *azureBucket) Stat(ctx context.Context, key string) (bucket.Object, error) {
	out, err := b.client.NewBlobClient(key).GetProperties(once(ctx), nil)
	if err == nil && isAzureFolder(out.Metadata) {
		err = errAzureFolder
	}
	return azureObject(key, valueOf(out.ContentLength), out.ContentMD5, out.ETag, out.Metadata), err
}

func (b *azureBucket) Get(ctx context.Context, key, version string, part bucket.Span) (io.ReadCloser, bucket.Object, error) {
	out, err := b.client.NewBlobClient(key).DownloadStream(once(ctx), &blob.DownloadStreamOptions{
		Range: blob.HTTPRange{Offset: part.Offset, Count: part.Length}, AccessConditions: azureConditions(bucket.Condition{Version: version}),
	})
	if err != nil {
		return nil, bucket.Object{}, err
	}
	size, err := part.WholeSize(valueOf(out.ContentRange), *cmp.Or(out.ContentLength, new(int64(-1))))
	if err != nil {
		return nil, bucket.Object{}, errors.Join(err, out.Body.Close())
	}
	return out.Body, azureObject(key, size, out.BlobContentMD5, out.ETag, out.Metadata), nil
}

func (b *azureBucket) List(ctx context.Context, prefix, delimiter, token string) (page []bucket.Object, next string, err error) {
	var items []*container.BlobItem
	include := container.ListBlobsInclude{Metadata: true}
	if delimiter == "" {
		out, err := b.client.NewListBlobsFlatPager(&container.ListBlobsFlatOptions{Prefix: &prefix, Marker: unlessZero(token), Include: include}).NextPage(once(ctx))
		if err != nil || out.Segment == nil {
			return nil, "", cmp.Or(err, io.ErrUnexpectedEOF)
		}
		items, next = out.Segment.BlobItems, valueOf(out.NextMarker)
	} else {
		out, err := b.client.NewListBlobsHierarchyPager(delimiter, &container.ListBlobsHierarchyOptions{Prefix: &prefix, Marker: unlessZero(token), Include: include}).NextPage(once(ctx))
		if err != nil || out.Segment == nil {
			return nil, "", cmp.Or(err, io.ErrUnexpectedEOF)
		}
		items, next = out.Segment.BlobItems, valueOf(out.NextMarker)
		for _, folder := range out.Segment.BlobPrefixes {
			page = append(page, bucket.Object{Key: valueOf(folder.Name)})
		}
	}
	for _, item := range items {
		if found := valueOf(item.Properties); !isAzureFolder(item.Metadata) {
			page = append(page, azureObject(valueOf(item.Name), valueOf(found.ContentLength), found.ContentMD5, found.ETag, item.Metadata))
		}
	}
	return page, next, nil
}

func (b *azureBucket) Put(ctx context.Context, key string, data *bucket.Upload, when bucket.Condition) (bucket.Object, error) {
	client, md5, conditions := b.client.NewBlockBlobClient(key), data.MD5(), azureConditions(when)
	if data.Size > blockblob.MaxUploadBlobBytes {
		out, err := client.UploadStream(once(ctx), data.Reader(), &blockblob.UploadStreamOptions{
			BlockSize: azureBlockSize, HTTPHeaders: &blob.HTTPHeaders{BlobContentMD5: md5}, AccessConditions: conditions,
		})
		return azureObject(key, data.Size, md5, out.ETag, nil), err
	}
	out, err := client.Upload(once(ctx), streaming.NopCloser(data.Reader()), &blockblob.UploadOptions{
		TransactionalValidation: blob.TransferValidationTypeMD5(md5), AccessConditions: conditions,
	})
	return azureObject(key, data.Size, md5, out.ETag, nil), err
}

func (b *azureBucket) Copy(ctx context.Context, source bucket.Object, key string, when bucket.Condition) error {
	target := b.client.NewBlobClient(key)
	var metadata map[string]*string
	if source.Carried != "" {
		metadata = map[string]*string{bucket.CarriedStamp: &source.Carried}
	}
	begun, err := target.StartCopyFromURL(once(ctx), b.client.NewBlobClient(source.Key).URL(), &blob.StartCopyFromURLOptions{
		Metadata:                       metadata,
		AccessConditions:               azureConditions(when),
		SourceModifiedAccessConditions: &blob.SourceModifiedAccessConditions{SourceIfMatch: (*azcore.ETag)(unlessZero(quoted(source.Version)))},
	})
	status := valueOf(begun.CopyStatus)
	for err == nil && status == blob.CopyStatusTypePending { // rare within one container
		time.Sleep(azureCopyPoll)
		var now blob.GetPropertiesResponse
		now, err = target.GetProperties(ctx, nil)
		status = valueOf(now.CopyStatus)
	}
	if err == nil && status != blob.CopyStatusTypeSuccess {
		return fmt.Errorf("the copy to %s ended as %q", key, status)
	}
	return err
}

func (b *azureBucket) Remove(ctx context.Context, key, version string) error {
	_, err := b.client.NewBlobClient(key).Delete(once(ctx), &blob.DeleteOptions{
		DeleteSnapshots: new(blob.DeleteSnapshotsOptionTypeInclude), AccessConditions: azureConditions(bucket.Condition{Version: version}),
	})
	return err
}
