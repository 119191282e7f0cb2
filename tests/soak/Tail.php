<?php

namespace Yoke\Tests\Soak;

/** Follows a file that others append to. */
final class Tail
{
    private int $offset = 0;

    public function __construct(private string $path)
    {
    }

    /** The whole lines that are new since the last call. */
    public function lines(): array
    {
        $text = file_get_contents($this->path, offset: $this->offset);
        $lines = explode("\n", $text);
        $this->offset += strlen($text) - strlen(array_pop($lines));
        return $lines;
    }
}
