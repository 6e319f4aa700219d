// Package e2e proves the installer on the lab. It drives bin/lab, and through it bin/installer and kubectl.
//
// Each test boots a lab of its own, replacing any other, so they run one at a time and as root:
//
//	make build lab
//	cd test && LAB=1 go test ./e2e -count=1 -v -timeout 30m -run TestSmoke
//
// make e2e runs those that have not yet passed for the present code.
// LAB_KEEP=1 leaves the lab up afterwards, and LAB_KUBERNETES=v1.37.2 picks the release.
package e2e
