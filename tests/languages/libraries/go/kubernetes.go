package main

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"epilogue.dev/epilogue"
)

// deleteSettings reads the target and deletes its ConfigMaps, with the types of k8s.io/api.
func deleteSettings(target epilogue.Target, _ Config) (string, error) {
	var service corev1.Service
	if err := target.Object(&service); err != nil {
		return "", err
	}
	maps := epilogue.API[corev1.ConfigMap]{APIVersion: "v1", Kind: "ConfigMap", Namespace: target.Namespace}
	var zones []string
	for found, err := range maps.List(epilogue.Selector{Labels: "owner=" + target.Name}) {
		if err != nil {
			return "", err
		}
		klog.InfoS("deleting", "configMap", klog.KObj(found))
		if err := maps.Delete(found.Name, string(found.UID)); err != nil {
			return "", err
		}
		zones = append(zones, found.Data["zone"])
	}
	return fmt.Sprintf("%s in %v", service.Spec.Type, zones), nil
}
