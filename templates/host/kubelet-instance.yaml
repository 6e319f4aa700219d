containerRuntimeEndpoint: {{quote .}}
