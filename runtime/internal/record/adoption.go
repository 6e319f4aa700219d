package record

// Adoption says that kubeadm built the cluster, and that apply has yet to make it one like any other.
type Adoption struct {
	// Plaintext says that its Secrets were not encrypted at rest.
	Plaintext bool `json:"plaintext,omitempty"`
}
