package cloud

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/encoding/httpbinding"
	"golang.org/x/sync/errgroup"

	"github.com/zarrjournal/zarrjournal/storage/internal/bucket"
)

const (
	s3SingleLimit  = 5 << 30 // the most that one request may put or copy
	s3PartSize     = 512 << 20
	s3MaxParts     = 10_000
	s3PartsAtATime = 8
	s3AbortTime    = 5 * time.Second
)

type s3Bucket struct {
	client                *s3.Client
	name                  string
	singleLimit, partSize int64
	unsigned              bool
	// region is the bucket's, once a reply has shown that it is not the client's.
	region atomic.Pointer[string]
	// The storage options ask for these on each new object.
	encryption types.ServerSideEncryption
	kmsKey     *string
	acl        types.ObjectCannedACL
	class      types.StorageClass
}

func (b *s3Bucket) isDirectoryBucket() bool { return strings.HasSuffix(b.name, "--x-s3") }

func (b *s3Bucket) Quirks() bucket.Quirks {
	return bucket.Quirks{Flat: b.client.Options().BaseEndpoint == nil && !b.isDirectoryBucket(), Unsigned: b.unsigned}
}

func (b *s3Bucket) Reply(err error) (status int, code string) {
	// Only S3's own reply counts, not one from a service that hands out credentials.
	for inner := err; inner != nil; inner = errors.Unwrap(inner) {
		if operation, ok := errors.AsType[*smithy.OperationError](inner); ok && operation.ServiceID != s3.ServiceID {
			return 0, ""
		}
	}
	if response, ok := errors.AsType[*awshttp.ResponseError](err); ok {
		status = response.HTTPStatusCode()
	}
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		code = api.ErrorCode()
	}
	if errors.Is(err, errOtherRegion) {
		code = bucket.Redirected
	}
	return status, code
}

func s3Object(key string, size int64, etag *string, metadata map[string]string) bucket.Object {
	tag := unquoted(valueOf(etag))
	return bucket.Object{Key: key, Size: size, Stamp: tag, Carried: metadata[bucket.CarriedStamp], Version: tag}
}

func (b *s3Bucket) Stat(ctx context.Context, key string) (bucket.Object, error) {
	out, err := b.client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &b.name, Key: &key})
	if err != nil {
		return bucket.Object{}, err
	}
	return s3Object(key, valueOf(out.ContentLength), out.ETag, out.Metadata), nil
}

func (b *s3Bucket) Get(ctx context.Context, key, version string, part bucket.Span) (io.ReadCloser, bucket.Object, error) {
	out, err := b.client.GetObject(ctx, &s3.GetObjectInput{
		Bucket: &b.name, Key: &key, Range: unlessZero(part.Header()), IfMatch: ifMatch(bucket.Condition{Version: version}),
	})
	if err != nil {
		return nil, bucket.Object{}, err
	}
	size, err := part.WholeSize(valueOf(out.ContentRange), *cmp.Or(out.ContentLength, new(int64(-1))))
	if err != nil {
		return nil, bucket.Object{}, errors.Join(err, out.Body.Close())
	}
	return out.Body, s3Object(key, size, out.ETag, out.Metadata), nil
}

func (b *s3Bucket) List(ctx context.Context, prefix, delimiter, token string) (page []bucket.Object, next string, err error) {
	out, err := b.client.ListObjectsV2(ctx, &s3.ListObjectsV2Input{
		Bucket: &b.name, Prefix: &prefix, Delimiter: unlessZero(delimiter), ContinuationToken: unlessZero(token),
	})
	if err != nil {
		return nil, "", err
	}
	if out.IsTruncated == nil { // the client takes an empty body for an empty listing
		return nil, "", io.ErrUnexpectedEOF
	}
	for _, found := range out.Contents {
		page = append(page, s3Object(valueOf(found.Key), valueOf(found.Size), found.ETag, nil))
	}
	for _, folder := range out.CommonPrefixes {
		page = append(page, bucket.Object{Key: valueOf(folder.Prefix)})
	}
	if *out.IsTruncated {
		next = valueOf(out.NextContinuationToken)
	}
	return page, next, nil
}

func (b *s3Bucket) Put(ctx context.Context, key string, data *bucket.Upload, when bucket.Condition) (bucket.Object, error) {
	if data.Size > b.singleLimit {
		return b.inParts(ctx, key, data.Size, data.Stamp(), when, func(ctx context.Context, id *string, number int32, part bucket.Span) (*string, error) {
			out, err := b.client.UploadPart(ctx, &s3.UploadPartInput{
				Bucket: &b.name, Key: &key, UploadId: id, PartNumber: &number, Body: io.NewSectionReader(data.Reader(), part.Offset, part.Length),
			})
			return valueOf(out).ETag, err
		})
	}
	input := &s3.PutObjectInput{
		Bucket: &b.name, Key: &key, Body: data.Reader(), Metadata: carrying(data.Stamp()), IfMatch: ifMatch(when), IfNoneMatch: ifNoneMatch(when),
		ServerSideEncryption: b.encryption, SSEKMSKeyId: b.kmsKey, ACL: b.acl, StorageClass: b.class,
	}
	if b.isDirectoryBucket() { // it refuses an MD5, which every other service understands
		input.ChecksumAlgorithm = types.ChecksumAlgorithmCrc32
	} else {
		input.ContentMD5 = new(data.MD5Base64())
	}
	out, err := b.client.PutObject(ctx, input)
	return s3Object(key, data.Size, valueOf(out).ETag, nil), err
}

func (b *s3Bucket) Copy(ctx context.Context, source bucket.Object, key string, when bucket.Condition) error {
	from := httpbinding.EscapePath(b.name+"/"+source.Key, false)
	if source.Size <= b.singleLimit {
		input := &s3.CopyObjectInput{
			Bucket: &b.name, Key: &key, CopySource: &from, CopySourceIfMatch: unlessZero(quoted(source.Version)),
			IfMatch: ifMatch(when), IfNoneMatch: ifNoneMatch(when),
			ServerSideEncryption: b.encryption, SSEKMSKeyId: b.kmsKey, ACL: b.acl, StorageClass: b.class,
		}
		if source.Carried != "" {
			input.Metadata, input.MetadataDirective = carrying(source.Carried), types.MetadataDirectiveReplace
		}
		_, err := b.client.CopyObject(ctx, input)
		if status, _ := b.Reply(err); status != http.StatusBadRequest {
			return err
		}
		// The source may be too large, which would cost every copy a request to ask first. SeaweedFS
		// says the same of one that is absent.
		found, statErr := b.Stat(ctx, source.Key)
		if statErr != nil || found.Size <= b.singleLimit || source.Version != "" {
			return cmp.Or(statErr, err)
		}
		source = found
	}
	_, err := b.inParts(ctx, key, source.Size, source.Carried, when, func(ctx context.Context, id *string, number int32, part bucket.Span) (*string, error) {
		out, err := b.client.UploadPartCopy(ctx, &s3.UploadPartCopyInput{
			Bucket: &b.name, Key: &key, UploadId: id, PartNumber: &number,
			CopySource: &from, CopySourceRange: new(part.Header()), CopySourceIfMatch: new(quoted(source.Version)),
		})
		return valueOf(valueOf(out).CopyPartResult).ETag, err
	})
	return err
}

// inParts makes an object from the parts that send stores. The same size gives the same parts, and so the same ETag.
func (b *s3Bucket) inParts(ctx context.Context, key string, size int64, stamp string, when bucket.Condition,
	send func(ctx context.Context, id *string, number int32, part bucket.Span) (etag *string, err error),
) (bucket.Object, error) {
	begun, err := b.client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{
		Bucket: &b.name, Key: &key, Metadata: carrying(stamp),
		ServerSideEncryption: b.encryption, SSEKMSKeyId: b.kmsKey, ACL: b.acl, StorageClass: b.class,
	})
	if err != nil {
		return bucket.Object{}, err
	}
	partSize := max(b.partSize, size/s3MaxParts+1)
	parts := make([]types.CompletedPart, (size+partSize-1)/partSize)
	group, sending := errgroup.WithContext(ctx)
	group.SetLimit(s3PartsAtATime)
	for i := range parts {
		group.Go(func() (err error) {
			number, offset := int32(i+1), int64(i)*partSize
			parts[i].PartNumber = &number
			parts[i].ETag, err = send(sending, begun.UploadId, number, bucket.Span{Offset: offset, Length: min(partSize, size-offset)})
			return err
		})
	}
	var out *s3.CompleteMultipartUploadOutput
	if err = group.Wait(); err == nil {
		out, err = b.client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
			Bucket: &b.name, Key: &key, UploadId: begun.UploadId, MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
			IfMatch: ifMatch(when), IfNoneMatch: ifNoneMatch(when),
		})
	}
	if err != nil {
		cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), s3AbortTime)
		defer cancel()
		_, _ = b.client.AbortMultipartUpload(cleanup, &s3.AbortMultipartUploadInput{Bucket: &b.name, Key: &key, UploadId: begun.UploadId})
	}
	return s3Object(key, size, valueOf(out).ETag, nil), err
}

func (b *s3Bucket) Remove(ctx context.Context, key, version string) error {
	_, err := b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.name, Key: &key, IfMatch: ifMatch(bucket.Condition{Version: version})})
	return err
}

func (b *s3Bucket) RemoveAll(ctx context.Context, keys []string) error {
	objects := make([]types.ObjectIdentifier, len(keys))
	for i := range keys {
		objects[i].Key = &keys[i]
	}
	out, err := b.client.DeleteObjects(ctx, &s3.DeleteObjectsInput{Bucket: &b.name, Delete: &types.Delete{Objects: objects, Quiet: new(true)}})
	if err == nil && len(out.Errors) > 0 {
		return errors.New(valueOf(out.Errors[0].Message))
	}
	return err
}
