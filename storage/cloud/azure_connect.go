package cloud

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"os"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/zarrjournal/zarrjournal/storage/internal/bucket"
)

// azureLogin is how to reach an account. The first way that is filled in counts.
type azureLogin struct {
	account, host string

	anonymous                    bool
	connection, key, sas         string
	tenant, client, clientSecret string
}

func connectAzure(ctx context.Context, name string, given *settings, _ *http.Transport) (bucket.Driver, error) {
	login := azureLogin{
		account: given.text("account_name"), host: given.text("account_host"), anonymous: given.flag("anon", false),
		connection: given.text("connection_string"), key: given.text("account_key"), sas: given.text("sas_token"),
		tenant: given.text("tenant_id"), client: given.text("client_id"), clientSecret: given.text("client_secret"),
	}
	if err := given.check(); err != nil {
		return nil, err
	}
	// The environment's credentials are for the environment's account.
	usualAccount := os.Getenv("AZURE_STORAGE_ACCOUNT")
	if login == (azureLogin{}) {
		login.connection = os.Getenv("AZURE_STORAGE_CONNECTION_STRING")
	}
	login.account = cmp.Or(login.account, usualAccount)
	if login.key+login.sas+login.clientSecret == "" && (usualAccount == "" || login.account == usualAccount) {
		login.key, login.sas = os.Getenv("AZURE_STORAGE_KEY"), os.Getenv("AZURE_STORAGE_SAS_TOKEN")
	}
	client, err := login.open(ctx, name)
	return &azureBucket{client}, err
}

func (l azureLogin) open(ctx context.Context, name string) (*container.Client, error) {
	if l.connection != "" {
		return container.NewClientFromConnectionString(l.connection, name, nil)
	}
	if l.account == "" {
		return nil, errors.New(`no account is named: set AZURE_STORAGE_ACCOUNT, or the storage option "account_name"`)
	}
	host := cmp.Or(l.host, l.account+"."+cmp.Or(os.Getenv("AZURE_STORAGE_DOMAIN"), "blob.core.windows.net"))
	if !strings.Contains(host, "://") {
		host = "https://" + host
	}
	address := strings.TrimSuffix(host, "/") + "/" + name
	var identity azcore.TokenCredential
	var err error
	switch {
	case l.anonymous:
	case l.key != "":
		key, err := container.NewSharedKeyCredential(l.account, l.key)
		if err != nil {
			return nil, err
		}
		return container.NewClientWithSharedKeyCredential(address, key, nil)
	case l.sas != "":
		address += "?" + strings.TrimPrefix(l.sas, "?")
	case l.clientSecret != "":
		identity, err = azidentity.NewClientSecretCredential(l.tenant, l.client, l.clientSecret, nil)
	default:
		identity, err = usualAzureIdentity(ctx)
	}
	if err != nil {
		return nil, err
	}
	if identity == nil {
		return container.NewClientWithNoCredential(address, nil)
	}
	return container.NewClient(address, identity, nil)
}

// usualAzureIdentity returns nil if none is set up, and an error if one is set up and fails.
func usualAzureIdentity(ctx context.Context) (azcore.TokenCredential, error) {
	identity, err := azidentity.NewDefaultAzureCredential(nil)
	if err != nil {
		return nil, err
	}
	_, err = identity.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{"https://storage.azure.com/.default"}})
	if _, failed := errors.AsType[*azidentity.AuthenticationFailedError](err); err != nil && !failed {
		return nil, nil
	}
	return identity, err
}
