<?php

namespace Yoke\Tests;

/** The receiving end of sd_notify(3). */
final class ServiceManager
{
    /** For NOTIFY_SOCKET. */
    public readonly string $name;
    private $socket;

    public function __construct(bool $isAbstract = false)
    {
        $path = (new Folder())->path . '/notify';
        $this->name = $isAbstract ? "@$path" : $path;
        $this->socket = stream_socket_server('udg://' . ($isAbstract ? "\0" : '') . $path, flags: STREAM_SERVER_BIND);
        stream_set_blocking($this->socket, false);
        $isAbstract || chmod($path, 0777);
    }

    public function poll(): ?string
    {
        return stream_socket_recvfrom($this->socket, 65536) ?: null;
    }

    public function next(): string
    {
        return Wait::until($this->poll(...), 'a notification');
    }
}
