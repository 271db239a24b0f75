package chunk

// Identify returns the generation that a record names, with its Source and ReplyTo if they are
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
	return f, d.named != nil
}
