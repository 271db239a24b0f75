package system

import (
	"strings"
	"testing"

	"chunkline/deploy/testing/rig"
)

// A worker, a sender and a query have all their settings, untidily written, from one place.
func TestSettingsAsPeopleWriteThem(t *testing.T) {
	t.Parallel()
	for _, place := range []string{"file", "variables", "flags"} {
		t.Run(place, func(t *testing.T) {
			p := start(t, rig.Config{})
			broker := servers.Kafka.Brokers[0]
			brokers, topic := [2]string{"brokers", broker + ", " + broker + " "}, [2]string{"topic", p.Topic}
			coordinators, endpoint := [2]string{"coordinators", p.Coordinators[0].URL + "/"}, [2]string{"s3-endpoint", servers.S3.Endpoint + "/"}
			command := func(line string, settings ...[2]string) *rig.Process {
				args, file := strings.Fields(line), "\ufeff"
				env := []string{"AWS_ACCESS_KEY_ID=" + servers.S3.AccessKey, "AWS_SECRET_ACCESS_KEY=" + servers.S3.SecretKey, "AWS_REGION=" + servers.S3.Region}
				for _, s := range settings {
					switch place {
					case "file":
						file += s[0] + ": " + s[1] + "\r\n"
					case "variables":
						env = append(env, "CHUNKLINE_"+strings.ToUpper(strings.ReplaceAll(s[0], "-", "_"))+"="+s[1]+"\r")
					default:
						args = append(args, "--"+s[0], s[1])
					}
				}
				writeFile(t, p.Dir, args[0]+".yaml", []byte(file))
				process, err := p.Spawn(args[0], program, env, append(args, "--config", args[0]+".yaml")...)
				must(t, err)
				return process
			}

			command("worker", brokers, topic, coordinators, endpoint, [2]string{"group", p.Group},
				[2]string{"dest", "s3://" + p.Bucket + "/out/"}, [2]string{"memory", "128 MiB"}, [2]string{"linger", "500 ms"})
			data := random(5001)
			writeFile(t, p.Dir, "file", data)
			must(t, command("send --wait file", brokers, topic,
				[2]string{"prefix", "edge/"}, [2]string{"memory", "16m"}, [2]string{"chunk-size", "1kB"}).Succeed(p.ctx))
			p.holds("out/edge/file", data)
			if file, err := p.API.File(p.ctx, "edge/file"); err != nil || *file.Chunks.Total != 6 {
				t.Errorf("want six chunks of 1,000 bytes: got %+v, %v", file, err)
			}
			must(t, command("verify edge/file", coordinators, endpoint).Succeed(p.ctx))
		})
	}
}
