package compose

import (
	"net/url"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// TestCompose runs behind a proxy that does not answer. This also covers Grafana, which has no stand-in, and needs no Docker.
func TestNoServiceReachesAnotherThroughAProxy(t *testing.T) {
	var file struct {
		Services map[string]struct {
			Entrypoint  []string
			Healthcheck struct{ Test []string }
			Environment struct {
				NoProxy    string `yaml:"NO_PROXY"`
				S3Endpoint string `yaml:"CHUNKLINE_S3_ENDPOINT"`
			}
		}
	}
	check(t, yaml.Unmarshal(read(t, "../../../docker-compose.yml"), &file))
	for name, service := range file.Services {
		commands := strings.Join(slices.Concat(service.Healthcheck.Test, service.Entrypoint), " ")
		if strings.Count(commands, "http://") != strings.Count(commands, "wget -Y off ")+strings.Count(commands, "chunkline probe ") {
			t.Errorf("%s makes a request with neither `wget -Y off` nor `chunkline probe`: %s", name, commands)
		}
	}

	var grafana struct{ Datasources []struct{ URL string } }
	check(t, yaml.Unmarshal(read(t, "../../compose/grafana/datasource.yml"), &grafana))
	for name, target := range map[string]string{"worker": file.Services["worker"].Environment.S3Endpoint, "grafana": grafana.Datasources[0].URL} {
		called, err := url.Parse(target)
		check(t, err)
		if direct := file.Services[name].Environment.NoProxy; direct == "" || !slices.Contains(strings.Split(direct, ","), called.Hostname()) {
			t.Errorf("%s calls %s, and its NO_PROXY is %q", name, target, direct)
		}
	}
}
