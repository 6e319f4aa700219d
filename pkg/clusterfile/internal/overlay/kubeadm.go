package overlay

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// These types describe kubeadm.k8s.io/v1beta4, which no module but k8s.io/kubernetes publishes.
// They are only reflected on.

// opaque is a field whose content is not checked, because a rule takes it out whole.
type opaque struct{}

type clusterConfiguration struct {
	metav1.TypeMeta
	Etcd struct {
		Local struct {
			image
			DataDir        string          `json:"dataDir"`
			ExtraArgs      []argument      `json:"extraArgs"`
			ExtraEnvs      []corev1.EnvVar `json:"extraEnvs"`
			ServerCertSANs []string        `json:"serverCertSANs"`
			PeerCertSANs   []string        `json:"peerCertSANs"`
		} `json:"local"`
		External opaque `json:"external"`
	} `json:"etcd"`
	Networking struct {
		ServiceSubnet string `json:"serviceSubnet"`
		PodSubnet     string `json:"podSubnet"`
		DNSDomain     string `json:"dnsDomain"`
	} `json:"networking"`
	APIServer struct {
		component
		CertSANs               []string        `json:"certSANs"`
		TimeoutForControlPlane metav1.Duration `json:"timeoutForControlPlane"` // v1beta3
	} `json:"apiServer"`
	ControllerManager component `json:"controllerManager"`
	Scheduler         component `json:"scheduler"`
	DNS               struct {
		image
		Disabled bool   `json:"disabled"`
		Type     string `json:"type"` // v1beta2
	} `json:"dns"`
	Proxy struct {
		Disabled bool `json:"disabled"`
	} `json:"proxy"`
	KubernetesVersion           string          `json:"kubernetesVersion"`
	ControlPlaneEndpoint        string          `json:"controlPlaneEndpoint"`
	CertificatesDir             string          `json:"certificatesDir"`
	ImageRepository             string          `json:"imageRepository"`
	FeatureGates                map[string]bool `json:"featureGates"`
	ClusterName                 string          `json:"clusterName"`
	EncryptionAlgorithm         string          `json:"encryptionAlgorithm"`
	CertificateValidityPeriod   string          `json:"certificateValidityPeriod"`
	CACertificateValidityPeriod string          `json:"caCertificateValidityPeriod"`
	UseHyperKubeImage           bool            `json:"useHyperKubeImage"` // v1beta2
}

type image struct {
	ImageRepository string `json:"imageRepository"`
	ImageTag        string `json:"imageTag"`
}

type component struct {
	ExtraArgs    []argument      `json:"extraArgs"`
	ExtraEnvs    []corev1.EnvVar `json:"extraEnvs"`
	ExtraVolumes []volume        `json:"extraVolumes"`
}

type argument struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

type volume struct {
	Name      string `json:"name"`
	HostPath  string `json:"hostPath"`
	MountPath string `json:"mountPath"`
	ReadOnly  bool   `json:"readOnly"`
	PathType  string `json:"pathType"`
}

type nodeConfiguration struct {
	metav1.TypeMeta
	DryRun           bool   `json:"dryRun"`
	SkipPhases       opaque `json:"skipPhases"`
	Patches          opaque `json:"patches"`
	NodeRegistration struct {
		Name                  string     `json:"name"`
		CRISocket             string     `json:"criSocket"`
		Taints                opaque     `json:"taints"`
		KubeletExtraArgs      []argument `json:"kubeletExtraArgs"`
		IgnorePreflightErrors []string   `json:"ignorePreflightErrors"`
		ImagePullPolicy       string     `json:"imagePullPolicy"`
		ImagePullSerial       bool       `json:"imagePullSerial"`
	} `json:"nodeRegistration"`
	Timeouts struct {
		ControlPlaneComponentHealthCheck metav1.Duration `json:"controlPlaneComponentHealthCheck"`
		KubeletHealthCheck               metav1.Duration `json:"kubeletHealthCheck"`
		KubernetesAPICall                metav1.Duration `json:"kubernetesAPICall"`
		EtcdAPICall                      metav1.Duration `json:"etcdAPICall"`
		TLSBootstrap                     metav1.Duration `json:"tlsBootstrap"`
		Discovery                        metav1.Duration `json:"discovery"`
		UpgradeManifests                 metav1.Duration `json:"upgradeManifests"`
	} `json:"timeouts"`
}

type initConfiguration struct {
	nodeConfiguration
	BootstrapTokens  opaque `json:"bootstrapTokens"`
	CertificateKey   opaque `json:"certificateKey"`
	LocalAPIEndpoint struct {
		AdvertiseAddress string `json:"advertiseAddress"`
		BindPort         int32  `json:"bindPort"`
	} `json:"localAPIEndpoint"`
}

type joinConfiguration struct {
	nodeConfiguration
	CACertPath   string `json:"caCertPath"`
	Discovery    opaque `json:"discovery"`
	ControlPlane opaque `json:"controlPlane"`
}
