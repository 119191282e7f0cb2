<?php

namespace Yoke\Tests;

/** nginx in front of one PHP-FPM worker, which runs public/index.php for every request. */
final class NginxFpm
{
    private const FPM = <<<'CONF'
        [global]
        error_log = {dir}/fpm.log
        [www]
        user = www-data
        group = www-data
        listen = {dir}/fpm.sock
        listen.mode = 0666
        pm = static
        pm.max_children = 1
        env[TMPDIR] = {dir}/tmp
        CONF;

    private const NGINX = <<<'CONF'
        daemon off;
        user www-data;
        pid {dir}/nginx.pid;
        events {}
        http {
            access_log off;
            client_max_body_size 100m;
            client_body_temp_path {dir}/nginx/body;
            fastcgi_temp_path {dir}/nginx/fastcgi;
            proxy_temp_path {dir}/nginx/proxy;
            scgi_temp_path {dir}/nginx/scgi;
            uwsgi_temp_path {dir}/nginx/uwsgi;
            server {
                listen {address} reuseport;
                location / {
                    fastcgi_pass unix:{dir}/fpm.sock;
                    fastcgi_buffer_size 32k;
                    fastcgi_buffers 8 32k;
                    fastcgi_split_path_info ^(/index\.php)(/.*)$;
                    fastcgi_param DOCUMENT_ROOT {dir}/public;
                    fastcgi_param SCRIPT_FILENAME {dir}/public/index.php;
                    fastcgi_param SCRIPT_NAME /index.php;
                    fastcgi_param PATH_INFO $fastcgi_path_info if_not_empty;
                    fastcgi_param GATEWAY_INTERFACE CGI/1.1;
                    fastcgi_param QUERY_STRING $query_string;
                    fastcgi_param REQUEST_METHOD $request_method;
                    fastcgi_param REQUEST_SCHEME $scheme;
                    fastcgi_param REQUEST_URI $request_uri;
                    fastcgi_param REMOTE_ADDR $remote_addr;
                    fastcgi_param SERVER_ADDR $server_addr;
                    fastcgi_param SERVER_NAME $host;
                    fastcgi_param SERVER_PROTOCOL $server_protocol;
                    # As RFC 3875 has it: only with a body, and with no HTTP_ twins.
                    fastcgi_param CONTENT_TYPE $content_type if_not_empty;
                    fastcgi_param CONTENT_LENGTH $content_length if_not_empty;
                    fastcgi_param HTTP_CONTENT_TYPE "" if_not_empty;
                    fastcgi_param HTTP_CONTENT_LENGTH "" if_not_empty;
                }
            }
        }
        CONF;

    public readonly Folder $folder;
    public readonly string $address;
    private array $processes;

    /** `ini` and `files` are as for Server. */
    public function __construct(array $files, array $ini = [])
    {
        $this->folder = new Folder();
        $dir = $this->folder->path;
        array_map($this->folder->makeDirectory(...), ['nginx', 'sessions', 'tmp']);
        array_map($this->folder->write(...), array_keys($files), $files);

        // nginx cannot report a port that the kernel chose, so one is held for it until it listens there too.
        $context = stream_context_create(['socket' => ['so_reuseport' => true]]);
        $reservation = stream_socket_server('tcp://127.0.0.1:0', $code, $error, STREAM_SERVER_BIND, $context);
        $this->address = stream_socket_get_name($reservation, false);

        $names = ['{dir}' => $dir, '{address}' => $this->address];
        $fpm = [self::fpmProgram(), '--nodaemonize', '-y', $this->folder->write('fpm.conf', strtr(self::FPM, $names))];
        foreach ($ini + ['error_log' => $this->folder->write('php.log', '')] + Server::INI as $name => $value) {
            array_push($fpm, '-d', strtr("$name=$value", $names));
        }
        $nginx = ['nginx', '-e', 'stderr', '-c', $this->folder->write('nginx.conf', strtr(self::NGINX, $names))];
        $this->processes = [new Process($fpm), new Process($nginx)];

        Wait::until(function () use ($dir) {
            foreach ($this->processes as $process) {
                if (!$process->isRunning()) {
                    throw new \RuntimeException("nginx + PHP-FPM did not start: {$process->stderr()}");
                }
            }
            return Client::canConnect($this->address) && Client::canConnect("unix:$dir/fpm.sock");
        }, 'nginx and PHP-FPM to listen');
    }

    public function connect(): Client
    {
        return new Client($this->address);
    }

    /** What PHP has logged since the last call, one entry each. */
    public function takeErrors(): array
    {
        $log = $this->folder->read('php.log');
        $this->folder->write('php.log', '');
        return preg_split('/^\[[^]]+\] (?!PHP Stack trace)/m', $log, flags: PREG_SPLIT_NO_EMPTY);
    }

    public function stop(): void
    {
        array_map(fn ($process) => $process->kill(), $this->processes);
        $this->folder->remove();
    }

    /** YOKE_TEST_FPM names one built with the engine's PHP; otherwise it is Debian's. */
    private static function fpmProgram(): string
    {
        return getenv('YOKE_TEST_FPM') ?: '/usr/sbin/php-fpm' . PHP_MAJOR_VERSION . '.' . PHP_MINOR_VERSION;
    }
}
