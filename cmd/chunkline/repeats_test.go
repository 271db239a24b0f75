package main

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"chunkline/cmd/internal/config"
)

// sampleValues has a valid value for every flag. Each flag takes the first that it can parse.
var sampleValues = []string{"true", "a=b", "1s", "08:00,1M", "1"}

func TestNoFlagDropsAnEarlierValue(t *testing.T) {
	parser := kong.Must(new(cli), kong.PostBuild(config.NormalizeValues))
	var lists, singles int
	for _, command := range parser.Model.Leaves(false) {
		var words []string
		for node := command; node.Parent != nil; node = node.Parent {
			words = slices.Insert(words, 0, node.Name)
		}
		for _, flag := range slices.Concat(command.AllFlags(false)...) {
			var twice *kong.Context
			for _, value := range slices.Concat([]string{flag.Default}, flag.EnumSlice(), sampleValues) {
				arg := "--" + flag.Name + "=" + value
				if line, err := kong.Trace(parser, slices.Concat(words, []string{arg, arg})); err == nil && line.Error == nil && value != "" {
					twice = line
					break
				}
			}
			if twice == nil {
				t.Fatalf("%s: no sample suits --%s", words, flag.Name)
			}
			if got := reflect.ValueOf(twice.FlagValue(flag)); got.Kind() == reflect.Slice {
				if lists++; got.Len() < 2 {
					t.Errorf("%s: --%s, given twice, holds %v", words, flag.Name, got)
				}
			} else if err := new(config.FileFlag).BeforeResolve(twice); err == nil || !strings.Contains(err.Error(), "--"+flag.Name+": is given twice") {
				t.Errorf("%s: --%s, given twice: %v", words, flag.Name, err)
			} else {
				singles++
			}
		}
	}
	if lists == 0 || singles == 0 {
		t.Errorf("tried %d lists and %d other flags", lists, singles)
	}
}

func TestRepeatedFlagIsRefusedBeforeAnythingIsDone(t *testing.T) {
	workerSandbox(t)
	for args, want := range map[string]string{
		"worker --on-published-webhook http://127.0.0.1:1/a --on-published-webhook=http://127.0.0.1:1/b": "--on-published-webhook: is given twice",
		"--log-format=text send in --log-format=json":                                                    "--log-format: is given twice",
		"send in --sasl-oauth-extension=a=1 --sasl-oauth-extension=a=2":                                  `"a" is given twice`,
	} {
		wantOneLine(t, exitUsage, want, strings.Fields(args)...)
	}
	wantNoSecret(t, exitUsage, "worker", "--sasl-password="+hush, "--sasl-password", hush)
}
