package cloud

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"gocloud.dev/blob/azureblob"
)

const (
	azureBlockSize = 32 << 20
	azureCopyPoll  = 200 * time.Millisecond
)

type azureBucket struct{ client *container.Client }

func connectAzure(_ context.Context, name string, _ *http.Transport) (bucket, error) {
	// A connection string may name any endpoint, and gocloud.dev refuses one that it could not have built itself.
	if connection := os.Getenv("AZURE_STORAGE_CONNECTION_STRING"); connection != "" {
		client, err := container.NewClientFromConnectionString(connection, name, nil)
		return &azureBucket{client}, err
	}
	service, err := azureblob.NewServiceURL(azureblob.NewDefaultServiceURLOptions())
	if err != nil {
		return nil, err
	}
	client, err := azureblob.NewDefaultClient(service, azureblob.ContainerName(name))
	return &azureBucket{client}, err
}

// once turns the client's own retries off.
func once(ctx context.Context) context.Context {
	return policy.WithRetryOptions(ctx, policy.RetryOptions{MaxRetries: -1})
}

// An account with a hierarchical namespace does not list in byte order.
func (b *azureBucket) quirks() quirks { return quirks{} }

func (b *azureBucket) reply(err error) (status int, code string) {
	if reply, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return reply.StatusCode, reply.ErrorCode
	}
	return 0, ""
}

func azureObject(key string, size int64, md5 []byte, etag *azcore.ETag) object {
	version := unquoted(string(valueOf(etag)))
	return object{key: key, size: size, stamp: cmp.Or(hex.EncodeToString(md5), version), version: version}
}

func (c condition) azure() *blob.AccessConditions {
	return &blob.AccessConditions{ModifiedAccessConditions: &blob.ModifiedAccessConditions{
		IfMatch: (*azcore.ETag)(c.ifMatch()), IfNoneMatch: (*azcore.ETag)(c.ifNoneMatch()),
	}}
}

func (b *azureBucket) stat(ctx context.Context, key string) (object, error) {
	out, err := b.client.NewBlobClient(key).GetProperties(once(ctx), nil)
	return azureObject(key, valueOf(out.ContentLength), out.ContentMD5, out.ETag), err
}

func (b *azureBucket) get(ctx context.Context, key, version string, part span) (io.ReadCloser, object, error) {
	out, err := b.client.NewBlobClient(key).DownloadStream(once(ctx), &blob.DownloadStreamOptions{
		Range: blob.HTTPRange{Offset: part.offset, Count: part.length}, AccessConditions: condition{version: version}.azure(),
	})
	if err != nil {
		return nil, object{}, err
	}
	size, err := part.wholeSize(valueOf(out.ContentRange), *cmp.Or(out.ContentLength, new(int64(-1))))
	if err != nil {
		return nil, object{}, errors.Join(err, out.Body.Close())
	}
	return out.Body, azureObject(key, size, out.BlobContentMD5, out.ETag), nil
}

func (b *azureBucket) list(ctx context.Context, prefix, delimiter, token string) (page []object, next string, err error) {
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
			page = append(page, object{key: valueOf(folder.Name)})
		}
	}
	for _, item := range items {
		if found := valueOf(item.Properties); valueOf(item.Metadata["hdi_isfolder"]) != "true" {
			page = append(page, azureObject(valueOf(item.Name), valueOf(found.ContentLength), found.ContentMD5, found.ETag))
		}
	}
	return page, next, nil
}

func (b *azureBucket) put(ctx context.Context, key string, data *upload, onlyIfAbsent bool) (object, error) {
	client, md5, when := b.client.NewBlockBlobClient(key), data.md5(), condition{absent: onlyIfAbsent}.azure()
	if data.size > blockblob.MaxUploadBlobBytes {
		out, err := client.UploadStream(once(ctx), data.reader(), &blockblob.UploadStreamOptions{
			BlockSize: azureBlockSize, HTTPHeaders: &blob.HTTPHeaders{BlobContentMD5: md5}, AccessConditions: when,
		})
		return azureObject(key, data.size, md5, out.ETag), err
	}
	out, err := client.Upload(once(ctx), streaming.NopCloser(data.reader()), &blockblob.UploadOptions{
		TransactionalValidation: blob.TransferValidationTypeMD5(md5), AccessConditions: when,
	})
	return azureObject(key, data.size, md5, out.ETag), err
}

func (b *azureBucket) copy(ctx context.Context, source object, key string, when condition) error {
	target := b.client.NewBlobClient(key)
	begun, err := target.StartCopyFromURL(once(ctx), b.client.NewBlobClient(source.key).URL(), &blob.StartCopyFromURLOptions{
		AccessConditions:               when.azure(),
		SourceModifiedAccessConditions: &blob.SourceModifiedAccessConditions{SourceIfMatch: (*azcore.ETag)(unlessZero(quoted(source.version)))},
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

func (b *azureBucket) remove(ctx context.Context, key, version string) error {
	_, err := b.client.NewBlobClient(key).Delete(once(ctx), &blob.DeleteOptions{
		DeleteSnapshots: new(blob.DeleteSnapshotsOptionTypeInclude), AccessConditions: condition{version: version}.azure(),
	})
	return err
}
