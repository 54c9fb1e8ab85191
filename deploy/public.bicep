metadata description = 'cloudmail serve as a container app that faces the internet, for webhooks, unsubscribe links and downloads.'

param name string
param location string
param environmentId string
param image string
param privateRegistry bool
param identityId string
param settings object
@secure()
param secrets object

var port = 8081

func secretName(variable string) string => toLower(replace(variable, '_', '-'))

var plainVariables = [for setting in items(settings): { name: setting.key, value: string(setting.value) }]
var secretVariables = [for secret in items(secrets): { name: secret.key, secretRef: secretName(secret.key) }]

resource app 'Microsoft.App/containerApps@2025-01-01' = {
  name: '${name}-public'
  location: location
  identity: {
    type: 'UserAssigned'
    userAssignedIdentities: { '${identityId}': {} }
  }
  properties: {
    environmentId: environmentId
    configuration: {
      activeRevisionsMode: 'Single'
      ingress: { external: true, targetPort: port, allowInsecure: false }
      registries: privateRegistry ? [{ server: split(image, '/')[0], identity: identityId }] : []
      secrets: [for secret in items(secrets): { name: secretName(secret.key), value: secret.value }]
    }
    template: {
      containers: [
        {
          name: 'public'
          image: image
          command: ['cloudmail', 'serve', '--host', '0.0.0.0', '--port', string(port)]
          resources: { cpu: json('0.25'), memory: '0.5Gi' }
          env: concat(plainVariables, secretVariables)
          probes: [
            {
              type: 'Liveness'
              httpGet: { path: '/healthz', port: port }
              initialDelaySeconds: 20
              periodSeconds: 20
              timeoutSeconds: 15
              failureThreshold: 6
            }
          ]
        }
      ]
      // A one-click unsubscribe may be sent only once, so it must not wait for a cold start.
      scale: { minReplicas: 1, maxReplicas: 3 }
    }
  }
}

output url string = 'https://${app.properties.configuration.ingress.fqdn}'
