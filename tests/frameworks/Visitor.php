<?php

namespace Yoke\Tests;

/** A client that keeps its cookies. */
final class Visitor
{
    private array $cookies = [];

    public function __construct(private Server $server)
    {
    }

    public function logIn(string $name): Response
    {
        return $this->post('/login', ['name' => $name, 'password' => 'secret', '_token' => $this->token()]);
    }

    /** The CSRF token of its session. */
    public function token(): string
    {
        $page = $this->get('/login');
        return preg_match('/name="_token" value="([^"]+)"/', $page->body, $match)
            ? $match[1]
            : throw new \RuntimeException("No token in the $page->status response: " . Client::quote($page->body));
    }

    public function get(string $target): Response
    {
        return $this->keepCookies($this->begin($target)->read());
    }

    public function begin(string $target): Client
    {
        return $this->server->begin($target, $this->headers());
    }

    public function post(string $target, array $form): Response
    {
        return $this->keepCookies($this->server->post($target, $form, $this->headers()));
    }

    private function headers(): array
    {
        return $this->cookies ? ['Cookie' => implode('; ', $this->cookies)] : [];
    }

    private function keepCookies(Response $response): Response
    {
        foreach ($response->headerValues('Set-Cookie') as $cookie) {
            $this->cookies[strtok($cookie, '=')] = strtok($cookie, ';');
        }
        return $response;
    }
}
