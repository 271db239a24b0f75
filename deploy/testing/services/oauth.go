package services

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"
)

// tokenLife is short, so that a test sees tokens expire.
const tokenLife = 8 * time.Second

// IdentityProvider is an OAuth server for the client credentials grant. Its tokens
// are JWTs whose subject is the client's id, and whose audience is the scope asked for.
type IdentityProvider struct {
	TokenURL string

	server *httptest.Server
	key    *rsa.PrivateKey
	secret string // of every client

	mu     sync.Mutex
	issued map[string]int
}

func startIdentityProvider(secret string) (*IdentityProvider, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, err
	}
	p := &IdentityProvider{key: key, secret: secret, issued: map[string]int{}}
	routes := http.NewServeMux()
	routes.HandleFunc("POST /token", p.grant)
	routes.HandleFunc("GET /keys", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"keys":[{"kty":"RSA","kid":"1","use":"sig","e":"AQAB","n":%q}]}`, base64.RawURLEncoding.EncodeToString(key.N.Bytes()))
	})
	p.server = httptest.NewServer(routes)
	p.TokenURL = p.server.URL + "/token"
	return p, nil
}

func (p *IdentityProvider) keysURL() string { return p.server.URL + "/keys" }

// Issued returns the number of tokens that a client has had.
func (p *IdentityProvider) Issued(client string) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.issued[client]
}

func (p *IdentityProvider) grant(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	client, secret, _ := r.BasicAuth()
	if secret != p.secret || r.FormValue("grant_type") != "client_credentials" {
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprint(w, `{"error":"invalid_client"}`)
		return
	}
	encode, now := base64.RawURLEncoding.EncodeToString, time.Now()
	claims := fmt.Appendf(nil, `{"iss":"test","sub":%q,"aud":%q,"iat":%d,"exp":%d}`, client, r.FormValue("scope"), now.Unix(), now.Add(tokenLife+time.Second).Unix())
	token := encode([]byte(`{"alg":"RS256","kid":"1"}`)) + "." + encode(claims)
	digest := sha256.Sum256([]byte(token))
	signature, err := rsa.SignPKCS1v15(nil, p.key, crypto.SHA256, digest[:])
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	p.mu.Lock()
	p.issued[client]++
	p.mu.Unlock()
	fmt.Fprintf(w, `{"access_token":"%s.%s","token_type":"Bearer","expires_in":%.0f}`, token, encode(signature), tokenLife.Seconds())
}
