replicas: 1
image: lab.test/app:1
