package cloud

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"os"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	endpoints "github.com/aws/smithy-go/endpoints"
	"github.com/aws/smithy-go/logging"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/zarrjournal/zarrjournal/storage/internal/bucket"
)

func connectS3(ctx context.Context, name string, given *settings, _ *http.Transport) (bucket.Driver, error) {
	b := &s3Bucket{
		name: name, singleLimit: s3SingleLimit, partSize: s3PartSize,
		encryption: types.ServerSideEncryption(given.text("s3_additional_kwargs.ServerSideEncryption")),
		kmsKey:     unlessZero(given.text("s3_additional_kwargs.SSEKMSKeyId")),
		acl:        types.ObjectCannedACL(given.text("s3_additional_kwargs.ACL")),
		class:      types.StorageClass(given.text("s3_additional_kwargs.StorageClass")),
	}
	endpoint, addressing := given.endpoint("endpoint_url", "client_kwargs.endpoint_url"), given.text("config_kwargs.s3.addressing_style")
	useSSL, requesterPays := given.flag("use_ssl", true), given.flag("requester_pays", false)
	if version := given.text("config_kwargs.signature_version"); version != "" && version != "s3v4" {
		given.refuse("config_kwargs.signature_version", "s3v4")
	}
	shared, err := loadAWSConfig(ctx, given)
	if err != nil {
		return nil, err
	}
	b.unsigned = aws.IsCredentialsProvider(shared.Credentials, aws.AnonymousCredentials{})
	b.client = s3.NewFromConfig(shared, func(o *s3.Options) {
		o.Region = cmp.Or(o.Region, "us-east-1")
		o.BaseEndpoint = cmp.Or(unlessZero(endpoint), o.BaseEndpoint)
		o.UsePathStyle = addressing == "path" || addressing != "virtual" && o.BaseEndpoint != nil
		o.EndpointOptions.DisableHTTPS = !useSSL
		o.Retryer, o.RetryMaxAttempts, o.Logger = aws.NopRetryer{}, 0, logging.Nop{}
		// Uploads carry an MD5, which every look-alike understands.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		if own, ok := o.HTTPClient.(*awshttp.BuildableClient); ok { // it holds the user's CA bundle
			o.HTTPClient = own.WithTransportOptions(keepConnections)
		}
		if requesterPays {
			o.APIOptions = append(o.APIOptions, smithyhttp.SetHeaderValue("X-Amz-Request-Payer", "requester"))
		}
		b.followRegion(o)
	})
	return b, nil
}

// loadAWSConfig finds the region, the credentials and the certificates to trust.
func loadAWSConfig(ctx context.Context, given *settings) (aws.Config, error) {
	key := given.text("key", "username", "client_kwargs.aws_access_key_id")
	secret := given.text("secret", "password", "client_kwargs.aws_secret_access_key")
	token, profile := given.text("token", "client_kwargs.aws_session_token"), given.text("profile")
	anonymous, verify := given.flag("anon", false), given.text("client_kwargs.verify")
	options := []func(*config.LoadOptions) error{
		config.WithRegion(given.text("client_kwargs.region_name", "config_kwargs.region_name")), config.WithSharedConfigProfile(profile),
	}
	switch {
	case anonymous:
		options = append(options, config.WithCredentialsProvider(aws.AnonymousCredentials{}))
	case key != "" && secret != "":
		options = append(options, config.WithCredentialsProvider(credentials.NewStaticCredentialsProvider(key, secret, token)))
	case key+secret+token != "":
		given.refuse("key", `given together with "secret"`)
	}
	if err := given.check(); err != nil {
		return aws.Config{}, err
	}
	// As in botocore, verify is a boolean or else the path of the certificates to trust.
	if on, err := strconv.ParseBool(cmp.Or(verify, "true")); err != nil {
		bundle, err := os.ReadFile(verify)
		if err != nil {
			return aws.Config{}, err
		}
		options = append(options, config.WithCustomCABundle(bytes.NewReader(bundle)))
	} else if !on {
		options = append(options, config.WithHTTPClient(awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) {
			t.TLSClientConfig = &tls.Config{InsecureSkipVerify: true}
		})))
	}
	shared, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil || anonymous {
		return shared, err
	}
	_, err = shared.Credentials.Retrieve(ctx)
	// The instance's role is the last resort, so no credentials were set up at all.
	if err != nil && aws.IsCredentialsProvider(shared.Credentials, (*ec2rolecreds.Provider)(nil)) {
		shared.Credentials, err = aws.AnonymousCredentials{}, nil
	}
	return shared, err
}

var errOtherRegion = errors.New("the bucket is in another region")

// followRegion makes the client learn the bucket's region from a refusal that names it.
func (b *s3Bucket) followRegion(o *s3.Options) {
	o.EndpointResolverV2 = regionalEndpoints{o.EndpointResolverV2, b}
	usual := o.Region
	learn := middleware.InitializeMiddlewareFunc("LearnRegion",
		func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
			used := cmp.Or(valueOf(b.region.Load()), usual)
			out, metadata, err := next.HandleInitialize(ctx, in)
			if refusal, ok := errors.AsType[*awshttp.ResponseError](err); ok {
				region, status := refusal.Response.Header.Get("X-Amz-Bucket-Region"), refusal.HTTPStatusCode()
				if region != "" && region != used && (status == http.StatusMovedPermanently || status == http.StatusBadRequest) {
					b.region.Store(&region)
					err = errors.Join(errOtherRegion, err)
				}
			}
			return out, metadata, err
		})
	o.APIOptions = append(o.APIOptions, func(stack *middleware.Stack) error { return stack.Initialize.Add(learn, middleware.Before) })
}

// regionalEndpoints sends requests to the region that the bucket was found in, and signs them for it.
type regionalEndpoints struct {
	s3.EndpointResolverV2
	bucket *s3Bucket
}

func (r regionalEndpoints) ResolveEndpoint(ctx context.Context, request s3.EndpointParameters) (endpoints.Endpoint, error) {
	request.Region = cmp.Or(r.bucket.region.Load(), request.Region)
	return r.EndpointResolverV2.ResolveEndpoint(ctx, request)
}
