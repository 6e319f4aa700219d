storageClass:
  defaultClass: true
  defaultVolumeType: local
helperImage: {tag: 1.37.0}
