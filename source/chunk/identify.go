package chunk

import "math"

// Identify returns the generation that a record names, with its Source, ReplyTo and Resend if they are
// valid. It reads nothing else, so it also works on a record that is encrypted or invalid.
func Identify(headers []Header) (_ File, ok bool) {
	var d decoder
	d.collect(headers)
	f := File{Generation: d.name(), Size: UnknownSize}
	if source, _ := d.text(headerSource); CheckSource(source) == nil {
		f.Source = source
	}
	if topic, _ := d.text(headerReplyTo); checkTopic(topic) == nil {
		f.ReplyTo = topic
	}
	if v, _ := d.text(headerVersion); v == addressedVersion {
		text, _ := d.text(headerResend)
		f.Resend = d.number(headerResend, text, 0, math.MaxInt64)
	}
	return f, d.named != nil
}
