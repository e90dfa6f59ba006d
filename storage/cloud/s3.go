package cloud

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/encoding/httpbinding"
	"github.com/aws/smithy-go/logging"
	"gocloud.dev/blob/s3blob"
	"golang.org/x/sync/errgroup"
)

const (
	s3SingleLimit  = 5 << 30 // the most that one request may put or copy
	s3PartSize     = 512 << 20
	s3MaxParts     = 10_000
	s3PartsAtATime = 8
)

type s3Bucket struct {
	client                *s3.Client
	name                  string
	singleLimit, partSize int64
}

func connectS3(ctx context.Context, name string, _ *http.Transport) (bucket, error) {
	portable, err := new(s3blob.URLOpener).OpenBucketURL(ctx, &url.URL{Scheme: s3blob.Scheme, Host: name})
	if err != nil {
		return nil, err
	}
	defer portable.Close()
	var client *s3.Client
	portable.As(&client)
	if _, err := client.Options().Credentials.Retrieve(ctx); err != nil {
		return nil, err
	}
	client = s3.New(client.Options(), func(o *s3.Options) {
		o.Region = cmp.Or(o.Region, "us-east-1")
		o.UsePathStyle = o.BaseEndpoint != nil
		o.Retryer, o.RetryMaxAttempts, o.Logger = aws.NopRetryer{}, 0, logging.Nop{}
		// Uploads carry an MD5, which every look-alike understands.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		if own, ok := o.HTTPClient.(*awshttp.BuildableClient); ok { // it holds the user's CA bundle
			o.HTTPClient = own.WithTransportOptions(keepConnections)
		}
	})
	return &s3Bucket{client: client, name: name, singleLimit: s3SingleLimit, partSize: s3PartSize}, nil
}

func (b *s3Bucket) quirks() quirks {
	directoryBucket := strings.HasSuffix(b.name, "--x-s3")
	return quirks{stampIsVersion: true, sorted: b.client.Options().BaseEndpoint == nil && !directoryBucket}
}

func (b *s3Bucket) reply(err error) (status int, code string) {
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
	return status, code
}

func s3Object(key string, size int64, etag *string) object {
	tag := unquoted(valueOf(etag))
	return object{key: key, size: size, stamp: tag, version: tag}
}

func (c condition) ifMatch() *string { return unlessZero(quoted(c.version)) }

func (c condition) ifNoneMatch() *string {
	if c.absent {
		return new("*")
	}
	return nil
}

func (b *s3Bucket) stat(ctx context.Context, key string) (object, error) {
	out, err := b.client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &b.name, Key: &key})
	if err != nil {
		return object{}, err
	}
	return s3Object(key, valueOf(out.ContentLength), out.ETag), nil
}

func (b *s3Bucket) get(ctx context.Context, key, version string, part span) (io.ReadCloser, object, error) {
	out, err := b.client.GetObject(ctx, &s3.GetObjectInput{
		Bucket: &b.name, Key: &key, Range: unlessZero(part.header()), IfMatch: condition{version: version}.ifMatch(),
	})
	if err != nil {
		return nil, object{}, err
	}
	size, err := part.wholeSize(valueOf(out.ContentRange), *cmp.Or(out.ContentLength, new(int64(-1))))
	if err != nil {
		return nil, object{}, errors.Join(err, out.Body.Close())
	}
	return out.Body, s3Object(key, size, out.ETag), nil
}

func (b *s3Bucket) list(ctx context.Context, prefix, delimiter, token string) (page []object, next string, err error) {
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
		page = append(page, s3Object(valueOf(found.Key), valueOf(found.Size), found.ETag))
	}
	for _, folder := range out.CommonPrefixes {
		page = append(page, object{key: valueOf(folder.Prefix)})
	}
	if *out.IsTruncated {
		next = valueOf(out.NextContinuationToken)
	}
	return page, next, nil
}

func (b *s3Bucket) put(ctx context.Context, key string, data *upload, onlyIfAbsent bool) (object, error) {
	when := condition{absent: onlyIfAbsent}
	if data.size > b.singleLimit {
		return b.inParts(ctx, key, data.size, when, func(ctx context.Context, id *string, number int32, part span) (*string, error) {
			out, err := b.client.UploadPart(ctx, &s3.UploadPartInput{
				Bucket: &b.name, Key: &key, UploadId: id, PartNumber: &number, Body: io.NewSectionReader(data.reader(), part.offset, part.length),
			})
			return valueOf(out).ETag, err
		})
	}
	out, err := b.client.PutObject(ctx, &s3.PutObjectInput{
		Bucket: &b.name, Key: &key, Body: data.reader(), ContentMD5: new(data.md5Base64()), IfNoneMatch: when.ifNoneMatch(),
	})
	return s3Object(key, data.size, valueOf(out).ETag), err
}

func (b *s3Bucket) copy(ctx context.Context, source object, key string, when condition) error {
	from := httpbinding.EscapePath(b.name+"/"+source.key, false)
	if source.size <= b.singleLimit {
		_, err := b.client.CopyObject(ctx, &s3.CopyObjectInput{
			Bucket: &b.name, Key: &key, CopySource: &from, CopySourceIfMatch: unlessZero(quoted(source.version)),
			IfMatch: when.ifMatch(), IfNoneMatch: when.ifNoneMatch(),
		})
		if status, _ := b.reply(err); status != http.StatusBadRequest {
			return err
		}
		// The source may be too large, which would cost every copy a request to ask first. SeaweedFS
		// says the same of one that is absent.
		found, statErr := b.stat(ctx, source.key)
		if statErr != nil || found.size <= b.singleLimit || source.version != "" {
			return cmp.Or(statErr, err)
		}
		source = found
	}
	_, err := b.inParts(ctx, key, source.size, when, func(ctx context.Context, id *string, number int32, part span) (*string, error) {
		out, err := b.client.UploadPartCopy(ctx, &s3.UploadPartCopyInput{
			Bucket: &b.name, Key: &key, UploadId: id, PartNumber: &number,
			CopySource: &from, CopySourceRange: new(part.header()), CopySourceIfMatch: new(quoted(source.version)),
		})
		return valueOf(valueOf(out).CopyPartResult).ETag, err
	})
	return err
}

// inParts makes an object from the parts that send stores. The same size gives the same parts, and so the same ETag.
func (b *s3Bucket) inParts(ctx context.Context, key string, size int64, when condition,
	send func(ctx context.Context, id *string, number int32, part span) (etag *string, err error),
) (object, error) {
	begun, err := b.client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{Bucket: &b.name, Key: &key})
	if err != nil {
		return object{}, err
	}
	partSize := max(b.partSize, size/s3MaxParts+1)
	parts := make([]types.CompletedPart, (size+partSize-1)/partSize)
	group, sending := errgroup.WithContext(ctx)
	group.SetLimit(s3PartsAtATime)
	for i := range parts {
		group.Go(func() (err error) {
			number, offset := int32(i+1), int64(i)*partSize
			parts[i].PartNumber = &number
			parts[i].ETag, err = send(sending, begun.UploadId, number, span{offset, min(partSize, size-offset)})
			return err
		})
	}
	var out *s3.CompleteMultipartUploadOutput
	if err = group.Wait(); err == nil {
		out, err = b.client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
			Bucket: &b.name, Key: &key, UploadId: begun.UploadId, MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
			IfMatch: when.ifMatch(), IfNoneMatch: when.ifNoneMatch(),
		})
	}
	if err != nil {
		cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), longPause)
		defer cancel()
		_, _ = b.client.AbortMultipartUpload(cleanup, &s3.AbortMultipartUploadInput{Bucket: &b.name, Key: &key, UploadId: begun.UploadId})
	}
	return s3Object(key, size, valueOf(out).ETag), err
}

func (b *s3Bucket) remove(ctx context.Context, key, version string) error {
	_, err := b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.name, Key: &key, IfMatch: condition{version: version}.ifMatch()})
	return err
}
