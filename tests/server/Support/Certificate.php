<?php

namespace Yoke\Tests;

/** A fresh self-signed certificate for localhost and 127.0.0.1, told from others by its name. */
final class Certificate
{
    public readonly string $path;
    public readonly string $chain;
    public readonly string $key;

    /** @param array $keyOptions what follows -newkey, and any other options of `openssl req` */
    public function __construct(public readonly string $name = 'first', array $keyOptions = ['ec', '-pkeyopt', 'ec_paramgen_curve:P-256'])
    {
        $folder = new Folder();
        $made = Process::run([
            'openssl', 'req', '-x509', '-newkey', ...$keyOptions, '-noenc', '-days', 2, '-subj', "/CN=$name",
            '-addext', 'subjectAltName=DNS:localhost,IP:127.0.0.1', '-keyout', 'key.pem', '-out', 'cert.pem',
        ], cwd: $folder->path);
        if ($made->exitCode !== 0) {
            throw new \RuntimeException($made->output());
        }
        $this->path = "$folder->path/cert.pem";
        $this->chain = $folder->read('cert.pem');
        $this->key = $folder->read('key.pem');
    }

    /** Writes the pair where options() names it. Only the present user can read the key. */
    public function install(Folder $folder): Folder
    {
        $folder->write('cert.pem', $this->chain);
        $folder->write('key.pem', $this->key, 0600);
        return $folder;
    }

    /** Server's options for serving with it. */
    public function options(array $env = []): array
    {
        return ['env' => $env + ['TLS_CERT' => '{dir}/cert.pem', 'TLS_KEY' => '{dir}/key.pem'], 'folder' => $this->install(new Folder())];
    }

    /** A connection that trusts this certificate alone. */
    public function connect(Server $server, array $ssl = []): Client
    {
        return $server->connect("tls://$server->address", ['ssl' => $ssl + ['cafile' => $this->path, 'peer_name' => 'localhost']]);
    }
}
