package inputs

import "github.com/installer/installer/pkg/clusterfile"

// Reveal gives a secret's value, and asks the question if the secret is to be typed. prompt is nil without a terminal.
func Reveal(secret clusterfile.Secret, prompt func(string) (string, error), question string) (string, error) {
	if secret.Prompt && prompt != nil {
		return prompt(question)
	}
	return secret.Reveal()
}
