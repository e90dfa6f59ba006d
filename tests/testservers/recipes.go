package testservers

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// recipe says how to run a server. Its clients use the first of the ports.
type recipe struct {
	scheme     string
	program    string // within .tools
	args       []string
	serverEnv  []string
	clientEnv  map[string]string
	makeBucket func(context.Context) error
	litter     []string // files that it makes outside its folder
}

func endpoint(ports []string) string { return "http://127.0.0.1:" + ports[0] }

func seaweedFS(folder string, ports []string) recipe {
	secret := rand.Text()
	args := []string{
		"server", "-s3", "-dir=" + folder, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1", "-s3.port.iceberg=0",
		"-master.telemetry=false", "-master.volumeSizeLimitMB=1024", "-volume.max=64", "-volume.minFreeSpace=0",
		"-filer.localSocket=" + folder + "/filer", "-s3.localSocket=" + folder + "/s3",
	}
	var sockets []string
	for i, part := range []string{"s3", "master", "volume", "filer"} {
		sockets = append(sockets, "/tmp/seaweedfs-"+part+"-grpc-"+ports[2*i+1]+".sock")
		args = append(args, "-"+part+".port="+ports[2*i], "-"+part+".port.grpc="+ports[2*i+1])
	}
	plan := s3Recipe(ports, secret)
	plan.program, plan.args, plan.litter = "seaweedfs/bin/weed", args, sockets
	plan.serverEnv = []string{"AWS_ACCESS_KEY_ID=" + s3User, "AWS_SECRET_ACCESS_KEY=" + secret, "WEED_MASTER_VOLUME_GROWTH_COPY_1=1"}
	return plan
}

func minIO(folder string, ports []string) recipe {
	secret, masterKey := rand.Text(), make([]byte, 32)
	_, _ = rand.Read(masterKey)
	plan := s3Recipe(ports, secret)
	plan.program = "minio/bin/minio"
	plan.args = []string{"server", "--quiet", "--address=127.0.0.1:" + ports[0], "--certs-dir=" + folder + "/certs", folder + "/data"}
	plan.serverEnv = []string{
		"MINIO_ROOT_USER=" + s3User, "MINIO_ROOT_PASSWORD=" + secret, "MINIO_BROWSER=off", "MINIO_UPDATE=off", "MINIO_CI_CD=on",
		"MINIO_KMS_SECRET_KEY=" + KMSKey + ":" + base64.StdEncoding.EncodeToString(masterKey),
	}
	return plan
}

// KMSKey is the name of the key with which MinIO can encrypt.
const KMSKey = "test-key"

const s3User, s3Region = "test", "us-east-1"

func s3Client(endpoint, secret string) *s3.Client {
	return s3.New(s3.Options{
		BaseEndpoint: &endpoint, UsePathStyle: true, Region: s3Region, Retryer: aws.NopRetryer{},
		Credentials: credentials.NewStaticCredentialsProvider(s3User, secret, ""),
	})
}

// S3Client returns a client of an S3 server and its bucket's name, for a test to act as another tool.
func (s *Server) S3Client() (client *s3.Client, bucket string) {
	return s3Client(s.Endpoint, s.Env["AWS_SECRET_ACCESS_KEY"]), bucketName
}

// s3Recipe is the clients' side of every S3 server.
func s3Recipe(ports []string, secret string) recipe {
	client := s3Client(endpoint(ports), secret)
	return recipe{
		scheme: "s3",
		clientEnv: map[string]string{
			"AWS_ENDPOINT_URL": endpoint(ports), "AWS_ENDPOINT_URL_S3": endpoint(ports), "AWS_REGION": s3Region,
			"AWS_ACCESS_KEY_ID": s3User, "AWS_SECRET_ACCESS_KEY": secret,
		},
		makeBucket: func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
			defer cancel()
			_, createErr := client.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: new(bucketName)})
			// Once a first write has made a volume, SeaweedFS holds back the others until it has warmed up.
			for range 2 {
				if _, err := client.PutObject(ctx, &s3.PutObjectInput{Bucket: new(bucketName), Key: new("ready"), Body: strings.NewReader("ready")}); err != nil {
					return errors.Join(createErr, err)
				}
			}
			return nil
		},
	}
}

func fakeGCS(_ string, ports []string) recipe {
	return recipe{
		scheme:    "gs",
		program:   "bin/fake-gcs-server",
		args:      []string{"-scheme=http", "-host=127.0.0.1", "-port=" + ports[0], "-backend=memory", "-log-level=error", "-external-url=" + endpoint(ports)},
		clientEnv: map[string]string{"STORAGE_EMULATOR_HOST": endpoint(ports)},
		makeBucket: func(ctx context.Context) error {
			request, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint(ports)+"/storage/v1/b", strings.NewReader(`{"name": "`+bucketName+`"}`))
			if err != nil {
				return err
			}
			response, err := http.DefaultClient.Do(request)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			if response.StatusCode != http.StatusOK {
				return errors.New(response.Status)
			}
			return nil
		},
	}
}

func azurite(_ string, ports []string) recipe {
	const account = "tester"
	key := base64.StdEncoding.EncodeToString([]byte(rand.Text()))
	connection := fmt.Sprintf("DefaultEndpointsProtocol=http;AccountName=%s;AccountKey=%s;BlobEndpoint=%s/%s", account, key, endpoint(ports), account)
	return recipe{
		scheme:    "azblob",
		program:   "azurite/node_modules/.bin/azurite-blob",
		args:      []string{"--blobHost", "127.0.0.1", "--blobPort", ports[0], "--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent"},
		serverEnv: []string{"AZURITE_ACCOUNTS=" + account + ":" + key},
		clientEnv: map[string]string{"AZURE_STORAGE_CONNECTION_STRING": connection, "AZURE_STORAGE_KEY": "", "AZURE_STORAGE_SAS_TOKEN": ""},
		makeBucket: func(ctx context.Context) error {
			client, err := container.NewClientFromConnectionString(connection, bucketName, nil)
			if err == nil {
				_, err = client.Create(policy.WithRetryOptions(ctx, policy.RetryOptions{MaxRetries: -1}), nil)
			}
			return err
		},
	}
}
