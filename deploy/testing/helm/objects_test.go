//go:build helm

package helm

// These types hold the fields of the Kubernetes objects that the tests read.

type labels map[string]string

func (selector labels) selects(object labels) bool {
	for key, value := range selector {
		if object[key] != value {
			return false
		}
	}
	return len(selector) > 0
}

type list[T any] struct{ Items []T }

type metadata struct {
	Name, UID           string
	Generation          int
	Labels, Annotations labels
}

type labelSelector struct{ MatchLabels labels }

// workload is a StatefulSet or a Deployment.
type workload struct {
	Metadata metadata
	Spec     struct {
		Replicas                         int
		ServiceName, PodManagementPolicy string
		Template                         struct {
			Metadata metadata
			Spec     podSpec
		}
		VolumeClaimTemplates []struct{ Metadata metadata }
	}
	Status struct{ ObservedGeneration, Replicas, ReadyReplicas, UpdatedReplicas int }
}

type podSpec struct {
	ServiceAccountName string
	EnableServiceLinks *bool
	Containers         []container
	Volumes            []volume
	Affinity           struct {
		PodAntiAffinity struct {
			Preferred []struct {
				PodAffinityTerm struct{ LabelSelector labelSelector }
			} `json:"preferredDuringSchedulingIgnoredDuringExecution"`
			Required []struct{ LabelSelector labelSelector } `json:"requiredDuringSchedulingIgnoredDuringExecution"`
		}
	}
}

type container struct {
	Args  []string
	Env   []variable
	Ports []struct {
		Name          string
		ContainerPort int
	}
	VolumeMounts                                []struct{ Name, MountPath string }
	StartupProbe, LivenessProbe, ReadinessProbe probe
	Resources                                   struct{ Requests, Limits struct{ Memory string } }
	SecurityContext                             struct{ ReadOnlyRootFilesystem bool }
}

type variable struct {
	Name, Value string
	ValueFrom   struct {
		FieldRef     struct{ FieldPath string }
		SecretKeyRef secretKey
	}
}

type secretKey struct {
	Name, Key string
	Optional  bool
}

type volume struct {
	Name   string
	Secret struct {
		SecretName string
		Items      []struct{ Key, Path string }
	}
	PersistentVolumeClaim struct{ ClaimName string }
}

type probe struct {
	HTTPGet struct{ Path, Port, Scheme string }
}

// secretData is a Secret's files by name.
type secretData map[string][]byte

type service struct {
	Metadata metadata
	Spec     struct {
		ClusterIP                string
		PublishNotReadyAddresses bool
		Selector                 labels
	}
}

type disruptionBudget struct {
	Spec struct {
		MaxUnavailable int
		Selector       labelSelector
	}
}

type scaledObject struct {
	Spec struct {
		ScaleTargetRef  struct{ Name string }
		MinReplicaCount int
		Triggers        []struct {
			Metadata          struct{ BootstrapServers, ConsumerGroup, Topic, TLS, SASL string }
			AuthenticationRef struct{ Name string }
		}
	}
}

type triggerAuthentication struct {
	Spec struct{ SecretTargetRef []secretKey }
}

type serviceMonitor struct {
	Spec struct {
		Selector  labelSelector
		Endpoints []struct {
			Port, Path, Scheme string
			Authorization      struct{ Credentials secretKey }
		}
	}
}
