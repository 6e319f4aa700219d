package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/installer/installer/runtime/internal/format"
	"github.com/installer/installer/runtime/internal/lists"
)

// Edits carries what users have changed in a workload's pods over the moment in which kubeadm replaces it. They wait in a ConfigMap,
// so that a run which ends meanwhile loses none.
type Edits struct {
	Client   *Client
	Workload Workload
}

const (
	editsKey    = "edits.json"
	editsFormat = 1
	// editsManager owns the fields that were put back, so that they count as edits again the next time.
	editsManager = "kept-edits"
	// editsMark is an annotation that goes as kubeadm replaces the workload. While it is there, the workload has its edits.
	editsMark = "installer/edits"
)

type storedEdits struct {
	Format int    `json:"format"`
	Edits  []edit `json:"edits"`
}

func (e Edits) configMap() string { return "installer-edits-" + e.Workload.Name }

// Save can run again until it returns nil.
func (e Edits) Save(ctx context.Context) error {
	if err := e.mark(ctx); err != nil {
		return unlessGone(err)
	}
	live, err := e.read(ctx)
	if err != nil {
		return err
	}
	own, err := live.edits()
	if err != nil {
		return err
	}
	// No manager owns a limit that was taken out.
	text, err := json.Marshal(storedEdits{editsFormat, append(own, resourcesOf(*live.template))})
	if err != nil {
		return err
	}
	configs := e.Client.typed.CoreV1().ConfigMaps(e.Workload.Namespace)
	config := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: e.configMap()}, Data: map[string]string{editsKey: string(text)}}
	if _, err = configs.Create(ctx, config, metav1.CreateOptions{}); apierrors.IsAlreadyExists(err) {
		_, err = configs.Update(ctx, config, metav1.UpdateOptions{})
	}
	return err
}

// mark readies the workload for kubeadm. If an earlier run had it replaced, it gets the edits that wait, below any that were made since.
func (e Edits) mark(ctx context.Context) error {
	waiting, err := e.waiting(ctx)
	if err != nil {
		return err
	}
	live, err := e.read(ctx)
	if err != nil {
		return err
	}
	since, err := live.edits()
	if err == nil && len(waiting) > 0 && !metav1.HasAnnotation(*live.meta, editsMark) {
		*live.template, err = withEdits(*live.template, append(waiting, since...))
	}
	if err != nil {
		return err
	}
	// kubeadm reads the version that runs from the first container, and kubectl patch puts a sidecar there.
	live.template.Spec.Containers = lists.FirstThose(live.template.Spec.Containers, func(c corev1.Container) bool { return c.Name == e.Workload.Name })
	metav1.SetMetaDataAnnotation(live.meta, editsMark, "saved")
	return e.store(live)
}

// Restore can run again until it returns nil.
func (e Edits) Restore(ctx context.Context) error {
	waiting, err := e.waiting(ctx)
	if err != nil || len(waiting) == 0 {
		return err
	}
	live, err := e.read(ctx)
	if err != nil {
		return err
	}
	if *live.template, err = withEdits(*live.template, waiting); err != nil {
		return err
	}
	delete(live.meta.Annotations, editsMark)
	if err := e.store(live); err != nil {
		return err
	}
	return unlessGone(e.Client.typed.CoreV1().ConfigMaps(e.Workload.Namespace).Delete(ctx, e.configMap(), metav1.DeleteOptions{}))
}

func (e Edits) store(live liveWorkload) error {
	if err := live.update(metav1.UpdateOptions{FieldManager: editsManager}); err != nil {
		return fmt.Errorf("keeping your edits of %s: %w\n  to go on without them, run: kubectl delete configmap -n %s %s", e.Workload.Name, err, e.Workload.Namespace, e.configMap())
	}
	return nil
}

func (e Edits) waiting(ctx context.Context) ([]edit, error) {
	config, err := e.Client.typed.CoreV1().ConfigMaps(e.Workload.Namespace).Get(ctx, e.configMap(), metav1.GetOptions{})
	if err != nil {
		return nil, unlessGone(err)
	}
	var stored storedEdits
	subject, damage := "the ConfigMap "+config.Namespace+"/"+config.Name, json.Unmarshal([]byte(config.Data[editsKey]), &stored)
	if err := format.Check(subject, stored.Format, editsFormat); err != nil {
		return nil, err
	}
	if damage != nil {
		return nil, fmt.Errorf("%s is damaged: %w\n  to go on without the edits that it held, delete it", subject, damage)
	}
	return stored.Edits, nil
}

// liveWorkload is a DaemonSet or a Deployment as it was read. update stores it with the changes to its template.
type liveWorkload struct {
	template *corev1.PodTemplateSpec
	meta     *metav1.ObjectMeta
	update   func(metav1.UpdateOptions) error
}

func (e Edits) read(ctx context.Context) (liveWorkload, error) {
	if e.Workload.Deployment {
		client := e.Client.typed.AppsV1().Deployments(e.Workload.Namespace)
		d, err := client.Get(ctx, e.Workload.Name, metav1.GetOptions{})
		if err != nil {
			return liveWorkload{}, err
		}
		return liveWorkload{&d.Spec.Template, &d.ObjectMeta, func(o metav1.UpdateOptions) error { _, err := client.Update(ctx, d, o); return err }}, nil
	}
	client := e.Client.typed.AppsV1().DaemonSets(e.Workload.Namespace)
	set, err := client.Get(ctx, e.Workload.Name, metav1.GetOptions{})
	if err != nil {
		return liveWorkload{}, err
	}
	return liveWorkload{&set.Spec.Template, &set.ObjectMeta, func(o metav1.UpdateOptions) error { _, err := client.Update(ctx, set, o); return err }}, nil
}

// edits goes by the API's own account of who has set each field.
func (w liveWorkload) edits() (edits []edit, err error) {
	for _, entry := range w.meta.ManagedFields {
		if entry.FieldsV1 == nil || slices.Contains([]string{"kubeadm", fieldManager, unnamedManager}, entry.Manager) {
			continue
		}
		var all fieldSet
		if err := json.Unmarshal(entry.FieldsV1.GetRawBytes(), &all); err != nil {
			return nil, err
		}
		if fields := all["f:spec"]["f:template"]; len(fields) > 0 {
			edits = append(edits, edit{*w.template, fields})
		}
	}
	return edits, nil
}

func resourcesOf(template corev1.PodTemplateSpec) edit {
	containers := fieldSet{}
	for _, c := range template.Spec.Containers {
		containers[fmt.Sprintf(`k:{"name":%q}`, c.Name)] = fieldSet{"f:resources": {}}
	}
	return edit{template, fieldSet{"f:spec": {"f:containers": containers}}}
}
