package record

import (
	"errors"

	"chunkline/source/chunk"
	"chunkline/source/envelope"
	"chunkline/source/trust"
)

// Opener verifies, decrypts and decodes records. Every read from Kafka goes through it, since
// a CRC can be forged. It is safe for concurrent use.
type Opener struct {
	Trust *trust.File // nil if signatures are not checked
	Keys  *envelope.Decrypter
	// Site is the site's id. A record that is addressed to others only takes up its offset.
	Site string
}

// At returns the opener of a site.
func (o Opener) At(site string) *Opener {
	o.Site = site
	return &o
}

// Refusal is set on a record with a Fault that was not opened.
type Refusal struct {
	// Named is the generation that the record claims to be of, if it names one.
	Named *chunk.File
	// Untrusted means that anyone may have written the record, so it must touch no generation.
	Untrusted bool
	// Retryable means that another trust file or key could let it through.
	Retryable bool
	// KeyID is set on an untrusted record whose signature is valid.
	KeyID string
}

// Answerable reports whether an untrusted record says enough for its signer to be answered.
func (r *Refusal) Answerable() bool { return r.KeyID != "" && r.Named != nil }

// Enforcing reports whether untrusted records are refused.
func (o *Opener) Enforcing() bool { return o.Trust != nil && !o.Trust.ReportOnly }

// TooLarge stands for a record or a batch that was not opened, so that nothing is known of its sender.
func (o *Opener) TooLarge(offset int64, leaderEpoch int32, reason string) Record {
	r := Record{Offset: offset, LeaderEpoch: leaderEpoch, Fault: &chunk.Error{Header: "value", Index: -1, Reason: reason}}
	if o.Enforcing() {
		r.Refusal = &Refusal{Untrusted: true}
	}
	return r
}

// Open checks a record, which may be signed or encrypted. It may overwrite value. The
// result keeps value only if in says which buffer that lies in.
func (o *Opener) Open(offset int64, leaderEpoch int32, headers []chunk.Header, value []byte, in *Fetch) Record {
	switch {
	case chunk.ForOthers(headers, o.Site):
		return Record{Offset: offset, LeaderEpoch: leaderEpoch}
	case chunk.IsHeartbeat(headers):
		return o.openHeartbeat(offset, leaderEpoch, headers, value)
	}
	encrypted := envelope.Encrypted(headers)
	if o.Trust == nil && !encrypted {
		return refuseUnsealed(decode(offset, leaderEpoch, headers, value, in, false))
	}
	named, identified := chunk.Identify(headers)
	refusal := &Refusal{}
	if identified {
		refusal.Named = &named
	} else {
		named = chunk.File{} // its path may be anything
	}
	refuse := func(fault chunk.Error) Record {
		return Record{Offset: offset, LeaderEpoch: leaderEpoch, Fault: &fault, Refusal: refusal, Headers: shorten(headers)}
	}

	var signer string
	var signature envelope.Signature
	if o.Trust != nil {
		var err error
		signature, err = envelope.Verify(headers, value)
		valid := err == nil
		if valid {
			signer, err = o.Trust.List().Check(signature, named.Path)
		}
		if err != nil {
			o.Trust.Note(named.Path, err)
		}
		switch {
		case !o.Enforcing():
			signer = "" // records that are not signed could still join its file
		case err != nil:
			if refusal.Untrusted, refusal.Retryable = true, valid && identified; valid {
				refusal.KeyID = envelope.KeyID(signature.Key)
			}
			return refuse(chunk.Error{Header: "untrusted", Reason: err.Error(), Index: -1})
		}
	}

	inflated := envelope.PlaintextSize(headers, value) > 0
	plainHeaders, plaintext, err := o.Keys.Decrypt(headers, value)
	if err != nil {
		fault := chunk.Error{Header: "encrypt.keys", Reason: err.Error(), Index: -1}
		if _, refusal.Retryable = errors.AsType[*envelope.NoKeyError](err); !refusal.Retryable {
			fault.Header = "value"
		}
		if identified && !errors.Is(err, envelope.ErrNotItsSender) {
			fault.Generation = &named.Generation
		}
		return refuse(fault)
	}
	r := decode(offset, leaderEpoch, plainHeaders, plaintext, in, inflated)
	if r.Signer, r.Encrypted = signer, encrypted; encrypted && r.Fault != nil {
		r.Headers = shorten(headers)
		if isChecksum(r.Fault.Header) {
			r.Fault.Reason = "is wrong" // the usual reason quotes it
		}
	}
	if c := r.Chunk; c != nil && c.IsRecipe() && o.Enforcing() {
		if _, err := o.Trust.List().Check(signature, c.Base.Path); err != nil {
			c.BaseSecret = nil // it proves nothing outside the signer's prefixes, where others have shown it
		}
	}
	return refuseUnsealed(r)
}

// refuseUnsealed turns a plain chunk or reference of a sealed generation into a dead letter that
// names no generation. Comparing it with the real ones would tell its writer whether it has guessed them.
// A plain recipe loses its proof of a sealed base, whose secret anyone may have read there.
func refuseUnsealed(r Record) Record {
	if c := r.Chunk; c != nil && c.IsRecipe() && !r.Encrypted && chunk.Sealed(c.Base.ID) {
		c.BaseSecret = nil
	}
	if c := r.Chunk; c != nil && !r.Encrypted && c.Cancel == "" && chunk.Sealed(c.ID) {
		r = r.Reject("value", envelope.ErrNotItsSender.Error())
		r.Fault.Generation, r.Fault.Index = nil, -1
	}
	return r
}

func isChecksum(header string) bool {
	return header == "chunk.crc64" || header == "file.crc64" || header == "file.sha256"
}
